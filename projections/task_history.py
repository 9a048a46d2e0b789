"""The view of what the board has dropped: finished tasks, settled changes, ended workflows and work that was kept.

A row holds the state in which its subject left the board, and the seq at which it did. So a query can name any seq,
and its answer complements the board as it was then.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from fleetlog.events.changes import ChangeEvent, ChangeSentBack, LeftoverWorkKept
from fleetlog.events.event import Record
from fleetlog.events.linear import LINEAR, LINEAR_OUTBOX
from fleetlog.events.log.codec import decode, encode
from fleetlog.events.log.protocol import EventFilter, EventLog, scan
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.tasks import BOARD, TaskCompleted, TaskRemoved
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkflowEnded
from fleetlog.projections.view import ViewDatabase, ViewDefinition, erased_rows

Dropped = Task | Change | OpenWorkflowState

TASK_STREAMS = (BOARD, LINEAR, LINEAR_OUTBOX)
_ENDINGS = (TaskCompleted, TaskRemoved, ChangeEvent, WorkflowEnded, LeftoverWorkKept)
_CHECKPOINT_EVERY = 200

# `title` and `reminder` are case-folded, for matching. `gone` is the seq that removed or reopened the task.
_TABLES = """
create table finished_tasks (
    seq bigint, gone bigint, task varchar, list varchar, project varchar, starred boolean, is_issue boolean,
    title_row bigint, title varchar, reminder_row bigint, reminder varchar, private_to varchar, state varchar
);
create table settled_changes (seq bigint, task varchar, branch varchar, state varchar);
create table ended_workflows (seq bigint, workflow varchar, project varchar, state varchar);
create table kept_work (seq bigint, task varchar, state varchar);
create table task_events (seq bigint, task varchar);
create table board_checkpoint (state varchar);
"""


class _Checkpoint(Struct):
    state: str


def dropped_by(board: Board, records: Iterable[Record]) -> Iterator[tuple[Record, list[Dropped]]]:
    """Apply records to a board, and yield each with what it made the board drop."""
    for record in records:
        if record.stream not in board.streams:
            continue
        name = getattr(record.event, "task", None) or ""
        task = board.tasks.get(name)
        change = board.changes.open.get(name)
        workflow = board.workflows.open.get(getattr(record.event, "workflow", None) or "")
        with suppress(Exception):  # every fold of the board skips such an event, and reports it
            board.apply(record)
        dropped: list[Dropped] = []
        if task and task.done:
            dropped.append(task)
        if change and name not in board.changes.open and (change.stage != "empty" or change.proposed):
            dropped.append(change)
        if workflow and workflow.ended:
            dropped.append(workflow)
        yield record, dropped


def _update(db: ViewDatabase, log: EventLog, records: Sequence[Record]) -> None:
    named = ((record.seq, getattr(record.event, "task", None)) for record in records if record.stream in TASK_STREAMS)
    db.insert("task_events", [{"seq": seq, "task": task} for seq, task in named if task])
    if any(isinstance(record.event, _ENDINGS) for record in records):
        _add_dropped(db, log, records)
    if erased := erased_rows(records):
        for column in ("title", "reminder"):
            sql = f"update finished_tasks set {column} = '' where {column}_row in (select unnest($rows))"
            db.execute(sql, {"rows": erased})


def _add_dropped(db: ViewDatabase, log: EventLog, records: Sequence[Record]) -> None:
    saved = db.select(_Checkpoint, "from board_checkpoint")
    board = decode(saved[0].state, Board) if saved else Board()
    applied = sum(1 for _ in dropped_by(board, scan(log, EventFilter(board.seq, records[0].seq - 1, board.streams))))
    tables = ("finished_tasks", "settled_changes", "ended_workflows", "kept_work")
    finished, settled, ended, kept = rows = [list[dict[str, object]]() for _ in tables]
    gone = []
    for record, dropped in dropped_by(board, records):
        applied += 1
        if isinstance(event := record.event, TaskRemoved | ChangeSentBack):
            gone.append({"task": event.task, "seq": record.seq})
        elif isinstance(event, LeftoverWorkKept):
            kept.append({"seq": record.seq, "task": event.task, "state": encode(event).decode()})
        for each in dropped:
            row = {"seq": record.seq, "state": encode(each).decode()}
            if isinstance(each, Task):
                finished.append(row | _task_columns(log, each))
            elif isinstance(each, Change):
                settled.append(row | {"task": each.task, "branch": each.branch})
            else:
                ended.append(row | {"workflow": each.id, "project": each.begun.project})
    for table, added in zip(tables, rows, strict=True):
        db.insert(table, added)
    if gone:
        sql = """
            update finished_tasks set gone = first.gone from (
                select done.seq, min(later.seq) as gone
                from finished_tasks as done
                join (select unnest(from_json($gone, '[{"task": "varchar", "seq": "bigint"}]'), recursive := true))
                    as later on later.task = done.task and later.seq > done.seq
                where done.gone is null group by done.seq
            ) as first where finished_tasks.seq = first.seq
        """
        db.execute(sql, {"gone": msgspec.json.encode(gone).decode()})
    if applied >= _CHECKPOINT_EVERY:
        db.execute("delete from board_checkpoint")
        db.insert("board_checkpoint", [{"state": encode(board).decode()}])


def _task_columns(log: EventLog, task: Task) -> dict[str, object]:
    spec = task.spec
    target = spec.reports_to
    reminder = spec.reminder if target else None
    return {
        "gone": None,
        "task": task.id,
        "list": spec.list,
        "project": spec.project,
        "starred": spec.starred,
        "is_issue": bool(task.issue),
        "title_row": spec.title.id,
        "title": _folded(log, spec.title),
        "reminder_row": reminder.id if reminder else None,
        "reminder": _folded(log, reminder) if reminder else None,
        "private_to": f"{target.agent}@{target.conversation}" if target and target.private else None,
    }


def _folded(log: EventLog, text: Text) -> str:
    return (log.bodies([text])[0] or b"").decode(errors="replace").casefold()


TASK_HISTORY = ViewDefinition(_TABLES, _update)
