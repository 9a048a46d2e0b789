"""The skills and subagents of one run, in the form that its runner takes, with what that runner cannot enforce."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.instance.assets.catalogue import AssetCatalogue, Subagent, tools_listed
from fleetlog.actors.instance.assets.reading import respelled
from fleetlog.actors.instance.assets.runner_settings import Table, merged

# By OpenCode's name for each tool.
_CLAUDES = {
    "bash": ("Bash",),
    "edit": ("Edit", "NotebookEdit"),
    "write": ("Write",),
    "read": ("Read",),
    "grep": ("Grep",),
    "glob": ("Glob",),
    "webfetch": ("WebFetch",),
    "websearch": ("WebSearch",),
    "todowrite": ("TodoWrite",),
    "task": ("Agent",),
    "skill": ("Skill",),
}
_LOOPS = {"list": "ls", "webfetch": "web_fetch"} | {
    name: name for name in ("bash", "edit", "write", "read", "grep", "glob", "skill")
}
_WITHOUT_EFFECT = {
    "patch",
    "todoread",
    "todowrite",
    "question",
    "lsp",
    "list",
    "task",
    "websearch",
    "notebookedit",
    "multiedit",
}  # where there is no such tool


class RunAssets(Struct, frozen=True):
    catalogue: AssetCatalogue = field(default_factory=AssetCatalogue)
    settings: Table = field(default_factory=dict)  # the runner's own

    def linked_skills(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name, skill in self.catalogue.skills.items():
            (folder / name).symlink_to(skill.file.parent)
        return folder

    def with_plain_skills(self, folder: Path) -> "RunAssets":
        """Claude Code and OpenCode pass over a skill in silence for such things as a missing `name`."""
        skills = dict(self.catalogue.skills)
        for name, skill in self.catalogue.skills.items():
            if text := respelled(skill.file, name):
                (file := folder / name / "SKILL.md").parent.mkdir(parents=True)
                file.write_text(text, "utf-8")
                for each in (each for each in skill.file.parent.iterdir() if each.name.lower() != "skill.md"):
                    file.with_name(each.name).symlink_to(each)
                skills[name] = replace(skill, file=file)
        return replace(self, catalogue=replace(self.catalogue, skills=skills))

    def skill_index(self) -> str:
        return "\n".join(
            f"- {name}: {' '.join(s.description.split())} ({s.file})" for name, s in self.catalogue.skills.items()
        )


def allowed_tools(subagent: Subagent) -> dict[str, bool]:
    """Nobody is there to ask, so a permission other than "allow" turns its tool off."""
    denied = {name: False for name, rule in _by_usual_names(subagent.permission).items() if rule != "allow"}
    return _by_usual_names(subagent.tools) | denied | ({"write": False} if "edit" in denied else {})


def _by_usual_names(table: Table) -> Table:
    """OpenCode takes `Write` for another tool than `write`, and stops at `Deny`."""
    usual = {name: name for name in (*_CLAUDES, *_WITHOUT_EFFECT)} | {"agent": "task"}
    return {
        usual.get(name.lower(), name): rule.lower() if isinstance(rule, str) else rule for name, rule in table.items()
    }


def _claudes_own(subagent: Subagent, key: str) -> list[str]:
    """A list in Claude Code's format, which can name tools that only it knows. `Bash(ls:*)` would give all of Bash."""
    names = tools_listed(subagent.front, key)
    return [name for name in names if re.fullmatch(r"[\w*-]+", name) and name.lower() not in _CLAUDES]


def allows(subagent: Subagent, loop_tool: str) -> bool:
    tools = allowed_tools(subagent)
    named = (
        on
        for name, on in tools.items()
        if _LOOPS.get(name) == loop_tool or (fnmatchcase(_as_opencodes(loop_tool), name) and name != "*")
    )
    return next(named, tools.get("*", True))


def _as_opencodes(tool: str) -> str:
    return tool.removeprefix("mcp__").replace("__", "_") if tool.startswith("mcp__") else ""


def model_for(subagent: Subagent, provider: str) -> str | None:
    """Its model, if that is this provider's. A bare name is one of Claude Code's."""
    named, _, model = (
        (subagent.model or "").partition("/") if "/" in (subagent.model or "") else ("", "", subagent.model)
    )
    return model if model and (named or "anthropic") == provider else None


def for_claude(subagent: Subagent) -> Table:
    tools, found = allowed_tools(subagent), {"description": subagent.description, "prompt": subagent.body}
    off, on = (
        [tool for name, is_on in tools.items() if is_on == state for tool in _CLAUDES.get(name, ())]
        for state in (False, True)
    )
    off = list(dict.fromkeys(off + _claudes_own(subagent, "disallowedTools")))
    more = {"model": model_for(subagent, "anthropic"), "disallowedTools": off}
    listed = {} if tools.get("*", True) else {"tools": list(dict.fromkeys(on + _claudes_own(subagent, "tools")))}
    return found | {name: value for name, value in more.items() if value} | listed | subagent.claude


def for_opencode(subagent: Subagent, prompt: Path) -> Table:
    front = {key: value for key, value in subagent.front.items() if key not in _NOT_OPENCODES and value is not None}
    tools = _by_usual_names(subagent.tools)
    denied = {name: "allow" if on else "deny" for name, on in tools.items() if not on or "*" in tools}
    # One permission there covers writing and editing.
    denied |= {"edit": "deny"} if denied.get("write") == "deny" else {}
    model = {"model": subagent.model} if "/" in (subagent.model or "") else {}
    found = {
        **front,
        **model,
        **({} if subagent.temperature is None else {"temperature": subagent.temperature}),
        "mode": str(front.get("mode") or "subagent").lower(),
        "prompt": f"{{file:{prompt}}}",
        "permission": denied | _by_usual_names(subagent.permission),
    }
    return merged(json.loads(json.dumps(found, default=str)), subagent.opencode)


_NOT_OPENCODES = ("name", "model", "tools", "disallowedTools", "color", "claude", "codex", "opencode")


def for_codex(subagent: Subagent) -> Table:
    tools, found = allowed_tools(subagent), dict[str, Any](developer_instructions=subagent.body)
    if model := model_for(subagent, "openai"):
        found["model"] = model
    if not any(tools.get(name, tools.get("*", True)) for name in ("write", "edit")):
        found["sandbox_mode"] = "read-only"
    return found | subagent.codex


def _is_opencodes(tool: str) -> bool:
    """And not one of Claude Code's forms, such as `Bash(rm:*)`."""
    return "(" not in tool and not tool.startswith("mcp__")


def unenforced(assets: AssetCatalogue, runner: str) -> Iterator[str]:
    if runner == "command" and assets.subagents:
        yield "A command agent has no subagents."
    for subagent in assets.subagents.values() if runner in ("claude", "codex", "opencode", "api") else ():
        off = [name for name, on in allowed_tools(subagent).items() if not on]
        known = {
            "claude": {*_CLAUDES, "*", *map(str.lower, _claudes_own(subagent, "disallowedTools"))},
            "opencode": set(filter(_is_opencodes, off)),
            "codex": set[str](),
            "api": {*_LOOPS, *(name for name in off if ("_" in name or "*" in name) and _is_opencodes(name))},
        }
        if loose := [name for name in off if name not in known[runner] | _WITHOUT_EFFECT]:
            yield f"On {runner}, nothing keeps the subagent {subagent.name} from: {', '.join(loose)}."
