"""The skills, commands, subagents and workflows that count in one workspace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.instance.assets.layers import AssetLayer, Kind, entries
from fleetlog.actors.instance.assets.reading import NAME, Fault, checked, front_and_body
from fleetlog.actors.instance.assets.workflows import BUILT_IN, WorkflowFile, workflows_in
from fleetlog.events.errors import Refused


class Asset(Struct, frozen=True, kw_only=True):
    name: str = ""
    description: str = ""
    disable: bool = False
    # These three are not read from the front matter.
    layer: str = ""
    file: Path = Path()
    body: str = ""


class Subagent(Asset, frozen=True, kw_only=True):
    """OpenCode's format, with a block for each runner."""

    model: str | None = None
    temperature: float | None = None
    tools: dict[str, bool] = field(default_factory=dict)  # "*" stands for all that are not named
    permission: dict[str, Any] = field(default_factory=dict)
    claude: dict[str, Any] = field(default_factory=dict)
    codex: dict[str, Any] = field(default_factory=dict)
    opencode: dict[str, Any] = field(default_factory=dict)
    front: dict[str, Any] = field(default_factory=dict)  # as it was written


class AssetCatalogue(Struct, frozen=True):
    skills: dict[str, Asset] = field(default_factory=dict)
    commands: dict[str, Asset] = field(default_factory=dict)
    subagents: dict[str, Subagent] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # one for each that is left out
    workflows: dict[str, WorkflowFile] = field(default_factory=dict)  # each is read when it is used

    def listed(self) -> list[tuple[str, Asset]]:
        """Each with its kind."""
        kinds: dict[str, Mapping[str, Asset]] = {
            "skill": self.skills,
            "command": self.commands,
            "subagent": self.subagents,
        }
        return [(kind, asset) for kind, assets in kinds.items() for asset in assets.values()]

    def command(self, typed: str) -> Asset | None:
        """A skill can be called as one too. Telegram's commands have no hyphen."""
        return next(
            (each[name] for each in (self.commands, self.skills) for name in _spellings(typed) if name in each), None
        )

    def workflow(self, typed: str) -> WorkflowFile | None:
        """The operator's own command of the same name comes before one that is built in."""
        found = next((self.workflows[name] for name in _spellings(typed) if name in self.workflows), None)
        return None if found and found.layer == BUILT_IN.name and self.command(typed) else found


def _spellings(typed: str) -> tuple[str, ...]:
    return typed.lower(), typed.lower().replace("_", "-"), typed.lower().replace("-", "_")


A = TypeVar("A", bound=Asset)


def catalogue(layers: Sequence[AssetLayer]) -> AssetCatalogue:
    problems = list[str]()

    def read(kind: Kind, pattern: str, shape: type[A], faults: Callable[[A], Iterator[Fault]]) -> dict[str, A]:
        found = dict[str, A]()
        for name, (layer, file) in entries(layers, kind, pattern).items():
            try:
                front, body = front_and_body(file)
                known = {"name": name, "layer": None, "file": None, "body": body, "front": front}
                asset = checked(file, _with_tool_table(front) | known, shape, faults)
                found |= {} if asset.disable else {name: replace(asset, layer=layer.name, file=file.resolve())}
            except Refused as refusal:
                problems.append(str(refusal))
        return found

    skills, commands = (
        read("skills", "*/[Ss][Kk][Ii][Ll][Ll].md", Asset, _described),
        read("commands", "*.md", Asset, _named),
    )
    return AssetCatalogue(
        skills, commands, read("agents", "*.md", Subagent, _described), problems, workflows_in(layers)
    )


def _named(asset: Asset) -> Iterator[Fault]:
    if not NAME.fullmatch(asset.name):
        yield "its name", "can have letters, digits and _ . - characters. Rename it."


def _described(asset: Asset) -> Iterator[Fault]:
    yield from _named(asset)
    if not (asset.description or asset.disable):
        yield "description", "is missing. Say there when it is to be used."


def _with_tool_table(front: dict[str, Any]) -> dict[str, Any]:
    """Claude Code's own files list the tools that are allowed, or those that are not."""

    allowed, denied = ([name.lower() for name in tools_listed(front, key)] for key in ("tools", "disallowedTools"))
    table = ({"*": False} | dict.fromkeys(allowed, True) if allowed else {}) | dict.fromkeys(denied, False)
    return front | {"tools": table} if table else front


def tools_listed(front: dict[str, Any], key: str) -> list[str]:
    """In Claude Code's format: a list, or one line with commas."""
    listed = front.get(key)
    words = listed.split(",") if isinstance(listed, str) else listed if isinstance(listed, list) else []
    return [str(word).strip() for word in words]
