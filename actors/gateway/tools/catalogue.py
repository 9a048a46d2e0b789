"""Every tool, and who is given which."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from fleetlog.actors.gateway.tools import changes, forge, memory, tasks, team
from fleetlog.actors.operations.endpoints import ToolOrRoute
from fleetlog.events.errors import Refused, did_you_mean

TOOLS: dict[str, ToolOrRoute] = {**team.TOOLS, **tasks.TOOLS, **forge.TOOLS, **memory.TOOLS, **changes.TOOLS}
READ_ONLY = "read-only"


def is_granted(tool: ToolOrRoute, patterns: Sequence[str]) -> bool:
    """Say whether any of the patterns allows a tool. With no patterns, every tool is allowed."""
    return not patterns or any(
        tool.reads_only if each == READ_ONLY else fnmatchcase(tool.name, each) for each in patterns
    )


def must_name_tools(patterns: Sequence[str]) -> None:
    """Refuse a pattern that matches no tool."""
    for pattern in patterns:
        if not any(is_granted(tool, [pattern]) for tool in TOOLS.values()):
            hint = did_you_mean(pattern, [*TOOLS, READ_ONLY]) or " `fleetlog mcp tools` lists them."
            raise Refused(f"{pattern[:60]!r} names no tool.{hint}")
