"""The catalogue of the skills, commands, subagents and workflows that apply in one workspace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.instance.assets.layers import ConfigLayer, Kind, asset_files
from fleetlog.actors.instance.assets.reading import NAME, Fault, convert_checked, read_front_matter
from fleetlog.actors.instance.assets.workflows import BUILT_IN, WorkflowFile, workflows_in
from fleetlog.events.errors import Refused


class PromptAssetFile(Struct, frozen=True, kw_only=True):
    """A skill, a command or a subagent: a Markdown file with front matter."""

    name: str = ""
    description: str = ""
    disable: bool = False
    # These three are not read from the front matter.
    layer: str = ""
    file: Path = Path()
    body: str = ""


class SubagentDefinition(PromptAssetFile, frozen=True, kw_only=True):
    """A subagent's definition, in OpenCode's format, with a block for each runner."""

    model: str | None = None
    temperature: float | None = None
    tools: dict[str, bool] = field(default_factory=dict)  # "*" stands for all that are not named
    permission: dict[str, Any] = field(default_factory=dict)
    claude: dict[str, Any] = field(default_factory=dict)
    codex: dict[str, Any] = field(default_factory=dict)
    opencode: dict[str, Any] = field(default_factory=dict)
    front: dict[str, Any] = field(default_factory=dict)  # as it was written


class PromptAssetCatalogue(Struct, frozen=True):
    """The assets of all layers by name, and the problems of those that could not be read."""

    skills: dict[str, PromptAssetFile] = field(default_factory=dict)
    commands: dict[str, PromptAssetFile] = field(default_factory=dict)
    subagents: dict[str, SubagentDefinition] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # one for each that is left out
    workflows: dict[str, WorkflowFile] = field(default_factory=dict)  # each is read when it is used

    def listed(self) -> list[tuple[str, PromptAssetFile]]:
        """Return each skill, command and subagent with its kind."""
        kinds: dict[str, Mapping[str, PromptAssetFile]] = {
            "skill": self.skills,
            "command": self.commands,
            "subagent": self.subagents,
        }
        return [(kind, asset) for kind, assets in kinds.items() for asset in assets.values()]

    def command(self, typed: str) -> PromptAssetFile | None:
        """Find a command by name, or else a skill.

        `_` and `-` match each other, since Telegram's commands have no hyphen.
        """
        return next(
            (each[name] for each in (self.commands, self.skills) for name in _spellings(typed) if name in each), None
        )

    def workflow(self, typed: str) -> WorkflowFile | None:
        """Find a workflow by name. The operator's own command of the same name comes before one that is built in."""
        found = next((self.workflows[name] for name in _spellings(typed) if name in self.workflows), None)
        return None if found and found.layer == BUILT_IN.name and self.command(typed) else found


def _spellings(typed: str) -> tuple[str, ...]:
    return typed.lower(), typed.lower().replace("_", "-"), typed.lower().replace("-", "_")


A = TypeVar("A", bound=PromptAssetFile)


def read_catalogue(layers: Sequence[ConfigLayer]) -> PromptAssetCatalogue:
    """Read every asset in the layers. One with a fault is left out, and listed among the problems."""
    problems = list[str]()

    def read(kind: Kind, pattern: str, shape: type[A], faults: Callable[[A], Iterator[Fault]]) -> dict[str, A]:
        found = dict[str, A]()
        for name, (layer, file) in asset_files(layers, kind, pattern).items():
            try:
                front, body = read_front_matter(file)
                known = {"name": name, "layer": None, "file": None, "body": body, "front": front}
                asset = convert_checked(file, _with_tool_table(front) | known, shape, faults)
                if not asset.disable:
                    found[name] = replace(asset, layer=layer.name, file=file.resolve())
            except Refused as refusal:
                problems.append(str(refusal))
        return found

    skills = read("skills", "*/[Ss][Kk][Ii][Ll][Ll].md", PromptAssetFile, _name_and_description_faults)
    commands = read("commands", "*.md", PromptAssetFile, _name_faults)
    subagents = read("agents", "*.md", SubagentDefinition, _name_and_description_faults)
    return PromptAssetCatalogue(skills, commands, subagents, problems, workflows_in(layers))


def _name_faults(asset: PromptAssetFile) -> Iterator[Fault]:
    if not NAME.fullmatch(asset.name):
        yield "its name", "can have letters, digits and _ . - characters. Rename it."


def _name_and_description_faults(asset: PromptAssetFile) -> Iterator[Fault]:
    yield from _name_faults(asset)
    if not (asset.description or asset.disable):
        yield "description", "is missing. Say there when it is to be used."


def _with_tool_table(front: dict[str, Any]) -> dict[str, Any]:
    """Turn Claude Code's lists of allowed and denied tools into OpenCode's `tools` table."""

    allowed, denied = ([name.lower() for name in tools_listed(front, key)] for key in ("tools", "disallowedTools"))
    table = {"*": False} | dict.fromkeys(allowed, True) if allowed else {}
    table |= dict.fromkeys(denied, False)
    return front | {"tools": table} if table else front


def tools_listed(front: dict[str, Any], key: str) -> list[str]:
    """Return the tools under a key, in Claude Code's format: a list, or one line with commas."""
    listed = front.get(key)
    if isinstance(listed, str):
        listed = listed.split(",")
    return [str(word).strip() for word in listed] if isinstance(listed, list) else []
