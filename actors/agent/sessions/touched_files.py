"""The part of a recap that says which files earlier runs read and changed, and which commands they ran."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from fleetlog.actors.agent.run_plan import WORDING
from fleetlog.events.event import run_stream
from fleetlog.events.log.protocol import EventFilter, EventLog, read_strings, scan
from fleetlog.events.runs import RunDiffRecorded, ToolCalled
from fleetlog.events.text import Text, excerpt, first_few

_LONGEST_ARGUMENTS_BYTES = 2000  # longer ones hold a file's content, and the run's diff names that file
_PATH_KEYS = ("file_path", "filePath", "path")
_MOST_NAMED = 15


def touched_files(log: EventLog, runs: Sequence[str]) -> str:
    """Describe what each of these runs read, changed and ran. Empty if none did anything."""
    selection = EventFilter(streams=list(map(run_stream, runs)), types=["run.tool_called", "run.changed"])
    found: list[tuple[ToolCalled | RunDiffRecorded, Text]] = []
    for event in (record.event for record in scan(log, selection)) if runs else ():
        if isinstance(event, RunDiffRecorded) and event.files:
            found.append((event, event.files))
        elif isinstance(event, ToolCalled) and event.arguments.size <= _LONGEST_ARGUMENTS_BYTES:
            found.append((event, event.arguments))
    by_run: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: {"read": {}, "changed": {}, "ran": {}})
    for (step, _), text in zip(found, read_strings(log, (text for _, text in found)), strict=True):
        if isinstance(step, RunDiffRecorded):
            by_run[step.run]["changed"] |= dict.fromkeys(text.split("\n"))
        elif used := _use_of(step.name, text):
            by_run[step.run][used[0]][used[1]] = None
    lines = [
        f"- {run} {verb}: {first_few(list(names), _MOST_NAMED)}\n"
        for run, uses in by_run.items()
        for verb, names in uses.items()
        if names
    ]
    return f"{WORDING.session['files']}{''.join(lines)}\n" if lines else ""


def _use_of(tool: str, arguments: str) -> tuple[str, str] | None:
    with suppress(ValueError, AttributeError):  # they were erased, or are no object
        given = json.loads(arguments)
        if isinstance(command := given.get("command"), str):
            return "ran", f"`{excerpt(command, 100)}`"
        if tool.lower() == "read":
            return next((("read", str(given[key])) for key in _PATH_KEYS if key in given), None)
    return None
