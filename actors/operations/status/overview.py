"""The overview for someone who walked away: what needs them, what was done since, and what goes on now."""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct

from fleetlog.actors.operations.budget.status import BudgetHold, BudgetReader
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.review import waiting_changes
from fleetlog.actors.operations.fleet.readiness import missing_backend
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.status.approval_rows import ApprovalRow, waiting_approvals
from fleetlog.actors.operations.status.fleet_status import FleetStatus, fleet_status
from fleetlog.actors.operations.tasks.change_rows import ChangeRow
from fleetlog.actors.operations.tasks.history import tasks_named
from fleetlog.actors.operations.views import query_views
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import EventFilter, EventLog, read_string, scan
from fleetlog.events.money import RowWithCost
from fleetlog.events.rules.chat.approvals import ApprovalsState
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.control import ORIGIN_ALERT, FleetControlState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import BOARD, REMINDERS, SCRIPTS, TaskCompleted
from fleetlog.events.text import Text, excerpt
from fleetlog.projections.runs import RunRow, RunsQuery
from fleetlog.projections.spending import SpendingQuery, SpendRow, total_of

MAX_ROWS = 50
_WIDTH = 300
_LISTED_APART = ("parked", "cap", ORIGIN_ALERT)  # the kinds of alert that are shown as parked tasks and holds


class WaitingTask(Struct, frozen=True):
    """A task that waits for a person."""

    task: str
    title: str
    text: str  # its question, or why it is parked


class DoneTask(RowWithCost, frozen=True):
    """A task's completion, with the cost of its runs in the period."""

    task: str
    title: str
    agent: str
    time: datetime
    summary: str | None
    discarded: bool  # its change was


class OpenWork(Struct, frozen=True):
    """A run that is open: of a task, or of a session's message."""

    agent: str
    run: str
    title: str
    task: str | None = None
    claim: str | None = None
    session: str | None = None


class Overview(Struct, frozen=True, kw_only=True):
    """What the web app's home page and the daily digest say. A list with a count has only its first rows."""

    since: datetime
    paused: bool
    approvals: list[ApprovalRow]
    questions: list[WaitingTask]
    changes: list[ChangeRow]
    changes_count: int
    parked: list[WaitingTask]
    parked_count: int
    holds: list[BudgetHold]
    problems: list[str]
    done: list[DoneTask]  # the newest first
    done_count: int
    spent: SpendRow
    working: list[OpenWork]
    open_tasks: int


def overview(caller: Caller, since: datetime) -> Overview:
    caller.must_be_operator("read the overview")
    log = caller.log
    changes = waiting_changes(caller)
    status = fleet_status(caller)
    folds = StateTracker(log)
    board = folds.add(Board())
    parked = [task for task in board.tasks.values() if task.parked]
    completions = {
        event.task: (record.time, event)
        for record in scan(log, EventFilter(log.seq_at(since), None, [BOARD], ["task.completed"]))
        if isinstance(event := record.event, TaskCompleted) and event.agent != REMINDERS
    }
    latest = sorted(completions.values(), key=lambda each: each[0], reverse=True)[:MAX_ROWS]
    runs = query_views(caller, RunsQuery(since=since)) if latest else []
    return Overview(
        since=since,
        paused=status.paused,
        approvals=waiting_approvals(caller),
        questions=[_waiting(log, task, task.question.question) for task in board.tasks.values() if task.question],
        changes=changes[:MAX_ROWS],
        changes_count=len(changes),
        parked=[_waiting(log, task, task.last_failure or task.trouble) for task in parked[::-1][:MAX_ROWS]],
        parked_count=len(parked),
        holds=BudgetReader(caller).holds(),
        problems=_problems(caller, status, folds.add(FleetControlState())),
        done=_done(caller, board, latest, runs),
        done_count=len(completions),
        spent=total_of(query_views(caller, SpendingQuery("agent", caller.settings.timezone, since))),
        working=[
            work
            for agent in (*caller.settings.agents, SCRIPTS)
            for work in (_open_work(log, board, folds.add(Inbox(agent))) if status.running else ())
        ],
        open_tasks=status.tasks["open"],
    )


def count_waiting(fleet: OpenInstance) -> int:
    """Count the approvals, questions, changes and parked tasks that wait for a person."""
    board = fold(fleet.log, Board())
    tasks = sum(task.parked or bool(task.question) for task in board.tasks.values())
    changes = sum(change.stage == "waiting" for change in board.changes.open.values())
    return tasks + changes + len(fold(fleet.log, ApprovalsState()).waiting)


def _line(log: EventLog, text: Text) -> str:
    return excerpt(read_string(log, text), _WIDTH)


def _waiting(log: EventLog, task: Task, text: Text | None) -> WaitingTask:
    return WaitingTask(task.id, _line(log, task.spec.title), read_string(log, text) if text else "")


def _problems(caller: Caller, status: FleetStatus, control: FleetControlState) -> list[str]:
    alerts = (alert for subject, alert in control.alerts.items() if subject.partition("/")[0] in _LISTED_APART)
    listed = {read_string(caller.log, alert.text) for alert in alerts}
    unready = (f"{name} cannot run: {why}" for name in caller.settings.agents if (why := missing_backend(caller, name)))
    return [*unready, *(problem for problem in status.problems if problem not in listed)]


def _done(
    fleet: OpenInstance, board: Board, completions: list[tuple[datetime, TaskCompleted]], runs: list[RunRow]
) -> list[DoneTask]:
    log = fleet.log
    changes = tasks_named(fleet, board, (each.task for _, each in completions)).changes
    discarded = {task for task, change in changes.items() if change.proposed and change.stage == "discarded"}
    costs = defaultdict[str | None, Usage](Usage)
    for run in runs:
        costs[run.charged_to] += run.usage
    return [
        DoneTask(
            each.task,
            _line(log, each.title),
            each.agent,
            time,
            _line(log, each.summary) if each.summary else None,
            each.task in discarded,
            **costs[each.task].figures,
        )
        for time, each in completions
    ]


def _open_work(log: EventLog, board: Board, inbox: Inbox) -> list[OpenWork]:
    agent = inbox.agent
    work = [
        OpenWork(agent, turn.run, _line(log, turn.message.text), session=f"{agent}@{turn.message.conversation}")
        for turn in inbox.turns.values()
        if turn.run
    ]
    for job in inbox.jobs.values():
        if job.run and (task := board.tasks.get(job.assigned.task)):
            work.append(OpenWork(agent, job.run, _line(log, task.spec.title), task=task.id, claim=job.assigned.claim))
    return work
