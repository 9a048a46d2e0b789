"""Where assets are looked for. Of two with one name, that of the later layer counts, whole."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fleetlog.actors.host.git import repository_around
from fleetlog.actors.host.sandbox.path_policy import located
from fleetlog.events.settings import Settings

Kind = Literal["skills", "commands", "workflows", "agents", "tongs"]
WORKSPACE = "workspace"


class AssetLayer(Struct, frozen=True):
    name: str
    root: Path
    folders: dict[str, Path]  # by kind

    @classmethod
    def at(cls, name: str, root: Path, swarmforge: Path | None = None) -> "AssetLayer":
        own = swarmforge or root / ".swarmforge"
        neutral = {kind: root / ".agents" / kind for kind in ("skills", "commands", "workflows")}
        return cls(name, root, neutral | {"agents": own / "agents", "tongs": own / "tongs", "": own})


def own_layers(root: Path, settings: Settings, environ: Mapping[str, str]) -> list[AssetLayer]:
    """The operator's, which are trusted."""
    home, org = environ.get("HOME"), settings.assets.org or environ.get("SWARMFORGE_ORG_CONFIG_ROOT")
    moved = Path(found) if (found := environ.get("SWARMFORGE_USER_ASSETS_DIR")) else None
    layers = [AssetLayer.at("user", Path(home), moved)] if home else []
    if org:
        layers.append(AssetLayer.at("org", located(root, org.replace("~", home, 1) if home and org[0] == "~" else org)))
    return [*layers, AssetLayer.at("instance", root)]


def with_workspace(layers: Sequence[AssetLayer], workdir: Path) -> list[AssetLayer]:
    top = (repository_around(workdir) or workdir).resolve()
    return [*layers, *([] if any(layer.root == top for layer in layers) else [AssetLayer.at(WORKSPACE, top)])]


def entries(layers: Sequence[AssetLayer], kind: Kind, *patterns: str) -> dict[str, tuple[AssetLayer, Path]]:
    """Each name's file, with its layer. A skill is named after its folder, and all else after its file."""
    return {
        (file.parent.name if kind == "skills" else file.stem).lower(): (layer, file)
        for layer in layers
        for file in _files(layer, kind, patterns)
    }


def _files(layer: AssetLayer, kind: Kind, patterns: Sequence[str]) -> Iterator[Path]:
    if not (folder := layer.folders.get(kind)) or not folder.is_dir():
        return
    for file in sorted(file for pattern in patterns for file in folder.glob(pattern)):
        # An agent can write the workspace, and a link there must not bring the operator's files into its reach.
        is_inside = all(each.resolve().is_relative_to(layer.root) for each in (file, file.parent))
        if file.is_file() and not file.name.startswith(".") and (layer.name != WORKSPACE or is_inside):
            yield file
