"""Reading the log itself."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.event import Record
from fleetlog.events.linear import LINEAR
from fleetlog.events.log.codec import EVENT_TYPES, event_as_dict
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import PAGE_EVENTS, EventFilter, EventLog, pages
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.sessions import ModelPrompted, SessionLinesSaved
from fleetlog.events.tasks import BOARD, TaskAdded, TaskUpdated

_FOLLOW_S = 0.1


def read_log(
    caller: Caller, types: Sequence[str], streams: Sequence[str], after: int, *, follow: bool = False
) -> Iterator[Record]:
    """Yield the events after a seq, of some types and streams or of all.

    A type may be a whole family, such as `run` or `run.*`.
    """
    caller.must_be_operator("read the whole log")
    kinds = event_types(types)
    while True:
        for page in pages(caller.log, EventFilter(after, None, streams or None, kinds or None)):
            yield from page.records
            after = page.through
        if not follow:
            return
        time.sleep(_FOLLOW_S)


def board_events(fleet: OpenInstance, count: int, task: str | None, kind: str | None) -> list[dict[str, Any]]:
    """Return the latest events of tasks and issues, which any caller may read."""
    name = fold(fleet.log, Board()).task_id(task) if task else None
    if kind and kind not in EVENT_TYPES:
        kind = kind.replace("task_", "task.")
    kinds = event_types([kind]) if kind else None
    found = list[Record]()
    until = fleet.log.head_seq()
    while until > 0 and len(found) < count:
        after = max(until - PAGE_EVENTS, 0)
        records = fleet.log.read(EventFilter(after, until, [BOARD, LINEAR], kinds)).records
        found = [r for r in records if name in (None, getattr(r.event, "task", ""))] + found
        until = after
    return [record_as_dict(fleet.log, _without_reminder(record)) for record in found[-count:]]


def _without_reminder(record: Record) -> Record:
    """Leave out a reminder's text, which may be private. One that is not has it in its title too."""
    if not isinstance(event := record.event, TaskAdded | TaskUpdated):
        return record
    return replace(record, event=replace(event, spec=replace(event.spec, reminder=None)))


def event_types(typed: Sequence[str]) -> list[str]:
    """Expand typed names, each a type or a family of types, into event types."""
    return [kind for each in typed for kind in _family(each)]


def _family(typed: str) -> list[str]:
    name = typed.strip().lower().rstrip(".*")
    if family := [kind for kind in EVENT_TYPES if name in (kind, kind.partition(".")[0])]:
        return family
    hint = did_you_mean(name, EVENT_TYPES) or f" The types are: {', '.join(sorted(EVENT_TYPES))}."
    raise Refused(f"There is no event type {typed!r}.{hint}")


def record_as_dict(log: EventLog, record: Record) -> dict[str, Any]:
    """Return a record as scripts read it, with its texts in place."""
    return _with_envelope(record, event_as_dict(log, record.event))


def record_in_brief(log: EventLog, record: Record) -> dict[str, Any]:
    """Return the same, but with only the size of a part of a session, which is large and is the runner's own."""
    match event := record.event:
        case SessionLinesSaved(lines=body) | ModelPrompted(text=body):
            return _with_envelope(record, {"type": event.type, "run": event.run, "bytes": body.size})
    return record_as_dict(log, record)


def _with_envelope(record: Record, data: dict[str, Any]) -> dict[str, Any]:
    return {
        "seq": record.seq,
        "time": record.time,
        "stream": record.stream,
        "version": record.version,
        "type": data.pop("type"),
        "by": record.by,
        "cause": record.cause,
        "data": data,
    }
