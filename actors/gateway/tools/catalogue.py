"""Every tool, and who is given which."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from fleetlog.actors.gateway.tools import forge, memory, tasks, team
from fleetlog.actors.operations.endpoints import Endpoint
from fleetlog.events.errors import Refused, did_you_mean

TOOLS: dict[str, Endpoint] = {**team.TOOLS, **tasks.TOOLS, **forge.TOOLS, **memory.TOOLS}
READ_ONLY = "read-only"


def is_granted(tool: Endpoint, patterns: Sequence[str]) -> bool:
    return not patterns or any(
        tool.reads_only if each == READ_ONLY else fnmatchcase(tool.name, each) for each in patterns
    )


def must_name_tools(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(is_granted(tool, [pattern]) for tool in TOOLS.values()):
            way_out = did_you_mean(pattern, [*TOOLS, READ_ONLY]) or " `fleetlog mcp tools` lists them."
            raise Refused(f"{pattern[:60]!r} names no tool.{way_out}")
