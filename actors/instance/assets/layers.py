"""The layers in which assets are looked for. An asset replaces, whole, one of the same name in an earlier layer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fleetlog.actors.host.git import enclosing_repository
from fleetlog.actors.host.sandbox.path_policy import resolve_path
from fleetlog.events.settings import Settings

Kind = Literal["skills", "commands", "workflows", "agents", "tongs"]
WORKSPACE = "workspace"


class ConfigLayer(Struct, frozen=True):
    """One source of assets, such as the user's home, the instance or the workspace."""

    name: str
    root: Path
    folders: dict[str, Path]  # by kind; "" has the `.swarmforge/` folder itself

    @classmethod
    def at(cls, name: str, root: Path, swarmforge: Path | None = None) -> "ConfigLayer":
        """Build the layer of a folder from its `.agents/` and `.swarmforge/`."""
        swarmforge_folder = swarmforge or root / ".swarmforge"
        neutral = {kind: root / ".agents" / kind for kind in ("skills", "commands", "workflows")}
        specific = {kind: swarmforge_folder / kind for kind in ("agents", "tongs")}
        return cls(name, root, neutral | specific | {"": swarmforge_folder})


def operator_layers(root: Path, settings: Settings, environ: Mapping[str, str]) -> list[ConfigLayer]:
    """Return the operator's layers, which are trusted: the user's, the org's and the instance's."""
    home = environ.get("HOME")
    org = settings.assets.org or environ.get("SWARMFORGE_ORG_CONFIG_ROOT")
    user_assets = Path(found) if (found := environ.get("SWARMFORGE_USER_ASSETS_DIR")) else None
    layers = [ConfigLayer.at("user", Path(home), user_assets)] if home else []
    if org:
        layers.append(
            ConfigLayer.at("org", resolve_path(root, org.replace("~", home, 1) if home and org[0] == "~" else org))
        )
    return [*layers, ConfigLayer.at("instance", root)]


def with_workspace(layers: Sequence[ConfigLayer], workdir: Path) -> list[ConfigLayer]:
    """Add the layer of the repository around a work directory, unless that folder is a layer already."""
    top = (enclosing_repository(workdir) or workdir).resolve()
    if any(layer.root == top for layer in layers):
        return list(layers)
    return [*layers, ConfigLayer.at(WORKSPACE, top)]


def asset_files(layers: Sequence[ConfigLayer], kind: Kind, *patterns: str) -> dict[str, tuple[ConfigLayer, Path]]:
    """Map each asset's name to its layer and file. A skill is named after its folder, and all else after its file."""
    return {
        (file.parent.name if kind == "skills" else file.stem).lower(): (layer, file)
        for layer in layers
        for file in _files(layer, kind, patterns)
    }


def _files(layer: ConfigLayer, kind: Kind, patterns: Sequence[str]) -> Iterator[Path]:
    if not (folder := layer.folders.get(kind)) or not folder.is_dir():
        return
    for file in sorted(file for pattern in patterns for file in folder.glob(pattern)):
        # An agent can write the workspace, and a link there must not expose the operator's files to it.
        is_inside = all(each.resolve().is_relative_to(layer.root) for each in (file, file.parent))
        if file.is_file() and not file.name.startswith(".") and (layer.name != WORKSPACE or is_inside):
            yield file
