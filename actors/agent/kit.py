"""The skills and subagents of one run, in the form that its runner takes, with what that runner cannot enforce."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from fleetlog.actors.instance.assets.catalogue import Catalogue, Subagent
from fleetlog.actors.instance.assets.harness import Table, merged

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
}  # where there is no such tool


class Kit(Struct, frozen=True):
    assets: Catalogue = field(default_factory=Catalogue)
    settings: Table = field(default_factory=dict)  # the harness's own

    def linked_skills(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name, skill in self.assets.skills.items():
            (folder / name).symlink_to(skill.file.parent)
        return folder

    def skill_index(self) -> str:
        return "\n".join(
            f"- {name}: {' '.join(s.description.split())} ({s.file})" for name, s in self.assets.skills.items()
        )


def allowed_tools(subagent: Subagent) -> dict[str, bool]:
    """Nobody is there to ask, so a permission other than "allow" turns its tool off."""
    denied = {name: False for name, rule in subagent.permission.items() if rule != "allow"}
    return subagent.tools | denied | ({"write": False} if "edit" in denied else {})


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
    more = {"model": model_for(subagent, "anthropic"), "disallowedTools": off}
    listed = {} if tools.get("*", True) else {"tools": on}
    return found | {name: value for name, value in more.items() if value} | listed | subagent.claude


def for_opencode(subagent: Subagent, prompt: Path) -> Table:
    front = {key: value for key, value in subagent.front.items() if key not in _NOT_OPENCODES}
    denied = {
        name: "allow" if on else "deny"
        for name, on in subagent.tools.items()
        if name == "*" or not on or "*" in subagent.tools
    }
    # One permission there covers writing and editing.
    denied |= {"edit": "deny"} if denied.get("write") == "deny" else {}
    model = {"model": subagent.model} if "/" in (subagent.model or "") else {}
    found = {
        "mode": "subagent",
        **front,
        **model,
        "prompt": f"{{file:{prompt}}}",
        "permission": denied | subagent.permission,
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


def unenforced(assets: Catalogue, runner: str) -> Iterator[str]:
    if runner == "command" and assets.subagents:
        yield "A command agent has no subagents."
    for subagent in assets.subagents.values() if runner in ("claude", "codex", "api") else ():
        off = [name for name, on in allowed_tools(subagent).items() if not on]
        known = {
            "claude": {*_CLAUDES, "*"},
            "codex": set[str](),
            "api": {*_LOOPS, *(name for name in off if "_" in name or "*" in name)},
        }
        if loose := [name for name in off if name not in known[runner] | _WITHOUT_EFFECT]:
            yield f"On {runner}, nothing keeps the subagent {subagent.name} from: {', '.join(loose)}."
