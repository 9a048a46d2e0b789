"""The tables that `sql` and the detectors read. They hold texts, so they are made for each query and never kept."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.events.changes import ChangeSentBack
from fleetlog.events.event import Record
from fleetlog.events.linear import LINEAR, IssueSeen, IssueStateChanged
from fleetlog.events.log.codec import EVENT_TYPES, event_as_dict
from fleetlog.events.log.protocol import EventFilter, EventLog, read_string, scan
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runs import ToolCalled, ToolReturned
from fleetlog.events.tasks import TaskRemoved
from fleetlog.events.transcripts import (
    TranscriptForgotten,
    TranscriptStep,
    TranscriptToolCalled,
    TranscriptToolReturned,
)
from fleetlog.projections.budget import QUOTA
from fleetlog.projections.documents import Message, role_of
from fleetlog.projections.runs import RUN_EVENT_TYPES, RUNS
from fleetlog.projections.scratch import fill
from fleetlog.projections.task_history import dropped_by
from fleetlog.projections.transcripts import TRANSCRIPTS
from fleetlog.projections.view import ViewDatabase, ViewDefinition

Row = dict[str, object]
_BYTES_AT_ONCE = 8 * 2**20


class SqlTable(Struct, frozen=True):
    """A table's view, and the events that it is filled from."""

    view: ViewDefinition
    selection: EventFilter


def _view_of_rows(
    tables: str, row_of: Callable[[EventLog, Record], Row | None], session: str | None = None
) -> ViewDefinition:
    """Make a view with at most one row for each record, in the first table that `tables` creates.

    `session` is the column that names a transcript, whose rows go when that is forgotten.
    """

    def update(db: ViewDatabase, log: EventLog, records: Sequence[Record]) -> None:
        rows = ({"seq": r.seq, "time": r.time, **row} for r in records if (row := row_of(log, r)))
        _insert(db, tables.split()[2], rows)
        if session and (names := [r.event.session for r in records if isinstance(r.event, TranscriptForgotten)]):
            db.execute(f"delete from {tables.split()[2]} where {session} in (select unnest($names))", {"names": names})

    return ViewDefinition(tables, update)


def _insert(db: ViewDatabase, table: str, rows: Iterable[Row]) -> None:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(cell) for cell in row.values() if isinstance(cell, str))
        if size > _BYTES_AT_ONCE:
            db.insert(table, batch)
            batch, size = [], 0
    db.insert(table, batch)


def _event(log: EventLog, record: Record) -> Row:
    data = event_as_dict(log, record.event)
    columns = {name: getattr(record, name) for name in ("stream", "version", "by", "cause")}
    return {**columns, "type": data.pop("type"), "text": msgspec.json.encode(data).decode()}


def _message(log: EventLog, record: Record) -> Row | None:
    if not isinstance(event := record.event, Message):
        return None
    return {
        "time": getattr(event, "occurred_at", None) or record.time,
        **{name: getattr(event, name, None) for name in ("agent", "conversation", "private", "reply_to", "run")},
        "role": role_of(event),
        "sender": record.by,
        "text": read_string(log, event.text),
    }


def _tool_step(log: EventLog, record: Record) -> Row | None:
    match event := record.event:
        case ToolCalled() | TranscriptToolCalled():
            row: Row = {"tool": event.name, "text": read_string(log, event.arguments), "is_error": None}
        case ToolReturned() | TranscriptToolReturned():
            row = {"tool": None, "text": read_string(log, event.output), "is_error": event.is_error}
        case _:
            return None
    if isinstance(event, TranscriptStep):
        return row | {"time": event.occurred_at, "run": None, "session": event.session, "call": event.call}
    return row | {"run": event.run, "session": None, "call": event.call}


def _transition(_log: EventLog, record: Record) -> Row | None:
    if not isinstance(event := record.event, IssueSeen | IssueStateChanged):
        return None
    columns = {"issue": event.task, "previous": getattr(event, "previous", None), "state": event.state.name}
    return {"time": event.occurred_at or record.time, **columns, "by_fleet": event.own}


def _status(task: Task) -> str:
    if task.done:
        return "done"
    if task.claim:
        return "claimed"
    return "parked" if task.parked else "open"


def _tasks(db: ViewDatabase, log: EventLog, _records: Sequence[Record]) -> None:
    board = Board()
    finished: dict[str, Task] = {}
    for record, dropped in dropped_by(board, scan(log, EventFilter(streams=board.streams))):
        if isinstance(record.event, TaskRemoved | ChangeSentBack):
            finished.pop(record.event.task, None)
        finished |= {each.id: each for each in dropped if isinstance(each, Task)}
    rows: Iterable[Row] = (
        {
            "id": task.id,
            "title": read_string(log, task.spec.title),
            "status": _status(task),
            **{name: getattr(task.spec, name) for name in ("list", "priority", "starred", "repeat")},
            **{name: getattr(task, name) for name in ("created", "due", "failures")},
            "completed": task.done,
        }
        for task in (*finished.values(), *board.tasks.values())
        if not task.issue
    )
    _insert(db, "tasks", rows)


_EVENTS = """
create table event_rows (
    seq bigint, time timestamp, stream varchar, version bigint, type varchar, "by" varchar, cause bigint, text varchar
);
create view events as select * exclude (text), text::json as data from event_rows;
"""
_MESSAGES = """
create table messages (
    seq bigint, time timestamp, agent varchar, role varchar, sender varchar, conversation varchar, private boolean,
    reply_to bigint, run varchar, text varchar
);
"""
_TOOL_CALLS = """
create table tool_steps (
    seq bigint, time timestamp, run varchar, call varchar, tool varchar, text varchar, is_error boolean,
    session varchar
);
create view tool_calls as
select calls.seq, calls.time, calls.run, calls.tool, calls.text as arguments, ends.text as output, ends.is_error,
    epoch(ends.time - calls.time) as seconds, calls.session
from (from tool_steps where tool is not null) as calls
asof left join (from tool_steps where tool is null) as ends
    on coalesce(calls.run, calls.session) = coalesce(ends.run, ends.session) and calls.call = ends.call
        and calls.seq < ends.seq;
"""
_TRANSITIONS = """
create table transitions (seq bigint, time timestamp, issue varchar, previous varchar, state varchar, by_fleet boolean);
"""
_TASKS = """
create table tasks (
    id varchar, title varchar, list varchar, status varchar, priority varchar, starred boolean, repeat varchar,
    created timestamp, due timestamp, completed timestamp, failures bigint
);
"""
_TOOL_STEPS = [f"{of}.tool_{step}" for of in ("run", "transcript") for step in ("called", "returned")]
_SAID = ("received", "replied", "posted", "imported")
_TRANSCRIPTS = SqlTable(
    TRANSCRIPTS, EventFilter(types=[each for each in EVENT_TYPES if each.startswith("transcript.")])
)
_BUDGET = SqlTable(QUOTA, EventFilter(types=["budget.reading", "budget.verdict"]))

TABLES = {
    "events": SqlTable(_view_of_rows(_EVENTS, _event), EventFilter()),
    "messages": SqlTable(
        _view_of_rows(_MESSAGES, _message, "conversation"),
        EventFilter(types=["transcript.message", "transcript.forgotten", *(f"message.{each}" for each in _SAID)]),
    ),
    "runs": SqlTable(RUNS, EventFilter(types=RUN_EVENT_TYPES)),
    "tool_calls": SqlTable(
        _view_of_rows(_TOOL_CALLS, _tool_step, "session"),
        EventFilter(types=[*_TOOL_STEPS, "transcript.forgotten"]),
    ),
    "tasks": SqlTable(ViewDefinition(_TASKS, _tasks), EventFilter(until=0)),
    "transitions": SqlTable(_view_of_rows(_TRANSITIONS, _transition), EventFilter(streams=[LINEAR])),
    "readings": _BUDGET,
    "verdicts": _BUDGET,
    "transcripts": _TRANSCRIPTS,
    "transcript_requests": _TRANSCRIPTS,
}


def load(db: ViewDatabase, log: EventLog, names: Iterable[str], after: int = 0) -> None:
    """Create the named tables, and fill them from the events after a seq."""
    for source in {id(TABLES[name]): TABLES[name] for name in names}.values():
        fill(db, log, source.view, replace(source.selection, after=after))
