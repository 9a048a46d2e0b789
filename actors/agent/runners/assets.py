"""The skills and subagents of one run, with what its runner cannot enforce."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.instance.assets.catalogue import PromptAssetCatalogue, SubagentDefinition
from fleetlog.actors.instance.assets.reading import portable_skill_text
from fleetlog.actors.instance.assets.runner_settings import Table

# A subagent's file names its tools as OpenCode does.
_TOOL_NAMES = ("bash", "edit", "write", "read", "grep", "glob", "webfetch", "websearch", "todowrite", "task", "skill")
# A runner that cannot turn one of these off has no such tool.
_WITHOUT_EFFECT = {
    *("patch", "todoread", "todowrite", "question", "lsp"),
    *("list", "task", "websearch", "notebookedit", "multiedit"),
}


class RunAssets(Struct, frozen=True):
    """What the asset layers give one run."""

    catalogue: PromptAssetCatalogue = field(default_factory=PromptAssetCatalogue)
    settings: Table = field(default_factory=dict)  # the runner's own

    def linked_skills(self, folder: Path) -> Path:
        """Fill a folder with a link to each skill, and return it."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, skill in self.catalogue.skills.items():
            (folder / name).symlink_to(skill.file.parent)
        return folder

    def with_plain_skills(self, folder: Path) -> "RunAssets":
        """Rewrite each skill that a CLI would pass over in silence, for such things as a missing `name`."""
        skills = dict(self.catalogue.skills)
        for name, skill in self.catalogue.skills.items():
            if text := portable_skill_text(skill.file, name):
                file = folder / name / "SKILL.md"
                file.parent.mkdir(parents=True)
                file.write_text(text, "utf-8")
                for each in (each for each in skill.file.parent.iterdir() if each.name.lower() != "skill.md"):
                    file.with_name(each.name).symlink_to(each)
                skills[name] = replace(skill, file=file)
        return replace(self, catalogue=replace(self.catalogue, skills=skills))

    def skill_index(self) -> str:
        """List each skill's name, description and file, for a prompt."""
        return "\n".join(
            f"- {name}: {' '.join(s.description.split())} ({s.file})" for name, s in self.catalogue.skills.items()
        )


def allowed_tools(subagent: SubagentDefinition) -> dict[str, bool]:
    """Return whether each tool is on. Nobody is there to ask, so a permission other than "allow" turns it off."""
    denied = {name: False for name, rule in normalize_tool_names(subagent.permission).items() if rule != "allow"}
    return normalize_tool_names(subagent.tools) | denied | ({"write": False} if "edit" in denied else {})


def normalize_tool_names(table: Table) -> Table:
    """Put tools and rules in lower case. OpenCode takes `Write` for another tool than `write`, and stops at `Deny`."""
    canonical = {name: name for name in (*_TOOL_NAMES, *_WITHOUT_EFFECT)} | {"agent": "task"}
    return {
        canonical.get(name.lower(), name): rule.lower() if isinstance(rule, str) else rule
        for name, rule in table.items()
    }


def model_for(subagent: SubagentDefinition, provider: str) -> str | None:
    """Return a subagent's model, if that is this provider's. A bare name is one of Claude Code's."""
    prefix, model = "", subagent.model or ""
    if "/" in model:
        prefix, _, model = model.partition("/")
    return model if model and (prefix or "anthropic") == provider else None


def is_opencode_name(tool: str) -> bool:
    """Whether a tool is named as OpenCode would, and not in one of Claude Code's forms, such as `Bash(rm:*)`."""
    return "(" not in tool and not tool.startswith("mcp__")


def unenforced_limits(
    assets: PromptAssetCatalogue, runner: str, can_deny: Callable[[SubagentDefinition, str], bool] | None
) -> Iterator[str]:
    """Say what the subagents' files forbid and this runner would allow. With no `can_deny`, it has no subagents."""
    if can_deny is None:
        if assets.subagents:
            yield f"A {runner} agent has no subagents."
        return
    for subagent in assets.subagents.values():
        off = [name for name, on in allowed_tools(subagent).items() if not on and name not in _WITHOUT_EFFECT]
        if still_allowed := [name for name in off if not can_deny(subagent, name)]:
            yield f"On {runner}, nothing keeps the subagent {subagent.name} from: {', '.join(still_allowed)}."
