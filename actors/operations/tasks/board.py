"""Reading the task board."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.tasks.change_rows import ChangeRow, change_row, describe_kept
from fleetlog.actors.operations.tasks.history import all_tasks, kept_work, task_named, tasks_named
from fleetlog.actors.operations.tasks.titles import TitleReader
from fleetlog.events.errors import NotFound, did_you_mean
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import read_string
from fleetlog.events.money import RowWithCost
from fleetlog.events.rules.parsing.times import format_resolved
from fleetlog.events.rules.scheduling.block_reasons import BlockReason, block_reason_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.ready import is_ready, serving_order
from fleetlog.events.rules.tasks.repeats import next_time
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TEAM_LIST, NotifyOn, Priority, StepKind

# As in AgentForge: "active" is what is ready to run, and "open" is all that is not done.
Which = Literal["active", "open", "all"]
TaskStatus = Literal["open", "claimed", "parked", "done"]


class TaskRow(RowWithCost, frozen=True, kw_only=True):
    """A task as it is listed, with its texts in place."""

    # Its cost counts from when it was last completed or reopened.
    id: str
    title: str
    list: str
    status: TaskStatus
    priority: Priority
    starred: bool
    due: datetime | None
    due_local: str | None  # the same time, as a person in the fleet's zone reads it
    rest_until: datetime | None
    repeat: str | None
    after: tuple[str, ...]
    files: tuple[str, ...]
    tags: tuple[str, ...]
    notes: str | None
    project: str
    script: str | None
    model: str | None
    notify_on: NotifyOn
    expects_signal: bool
    from_completion: bool
    max_usd: float | None
    max_tokens: int | None
    created: datetime
    completed: datetime | None
    agent: str | None  # who holds it
    claim: str | None
    lease_until: datetime | None
    block_reason: BlockReason | None = field(name="holdup")
    question: str | None  # that it waits to have answered
    failures: int
    trouble: str | None
    last_failure: str | None
    workflow: str | None
    step_kind: StepKind | None = field(name="duty")
    criteria: tuple[str, ...]
    in_place: bool
    branch: str | None  # that it starts from
    change: ChangeRow | None
    is_reminder: bool
    reports_to: str | None  # a session, as AGENT@CONVERSATION


def status_of(task: Task, now: datetime) -> TaskStatus:
    if task.done:
        return "done"
    if task.live_claim(now):
        return "claimed"
    return "parked" if task.parked else "open"


def list_tasks(
    fleet: OpenInstance, which: Which = "open", keep: Callable[[Task], bool] = lambda _: True
) -> list[TaskRow]:
    """List tasks in the order in which they would be served, and those that are done last."""
    scheduler = fold_scheduler_state(StateTracker(fleet.log))
    board = scheduler.board
    now = fleet.now()
    tasks = sorted(
        (task for task in board.tasks.values() if which != "active" or is_ready(task, scheduler.settings, now)),
        key=serving_order,
    )
    changes = board.changes.open
    if which == "all":
        everything = all_tasks(fleet, board)
        tasks += (task for task in everything.tasks.values() if task.done)
        changes = everything.changes
    return build_rows(fleet, scheduler, (task for task in tasks if not task.issue and keep(task)), changes, now)


def show_tasks(fleet: OpenInstance, names: Iterable[str]) -> list[TaskRow]:
    """Return the rows of those of these tasks that exist, open or done."""
    scheduler = fold_scheduler_state(StateTracker(fleet.log))
    found = tasks_named(fleet, scheduler.board, names)
    tasks = (task for task in found.tasks.values() if not task.issue)
    return build_rows(fleet, scheduler, tasks, found.changes, fleet.now())


def show_task(fleet: OpenInstance, typed: str) -> TaskRow:
    scheduler = fold_scheduler_state(StateTracker(fleet.log))
    name = scheduler.board.task_id(typed)
    found = tasks_named(fleet, scheduler.board, [name])
    if not found.tasks and name in scheduler.board.changes.open:
        raise NotFound(f"{name} was removed. Its change still waits: `fleetlog task diff {name}` shows it.")
    if not found.tasks:
        raise NotFound(f"{name} was removed. `fleetlog task list` shows the tasks.")
    return build_rows(fleet, scheduler, found.tasks.values(), found.changes, fleet.now())[0]


def build_rows(
    fleet: OpenInstance, scheduler: SchedulerState, tasks: Iterable[Task], changes: Mapping[str, Change], now: datetime
) -> list[TaskRow]:
    """Build the row of each task, with its texts, its change and what blocks it."""
    locks = TaskFileLocks(scheduler.board, now)
    reader = TitleReader.of(fleet)
    return [_row(fleet, scheduler, task, changes.get(task.id), locks, reader, now) for task in tasks]


def describe_timing(fleet: OpenInstance, typed: str) -> str | None:
    """Say when an open task is due and, if it repeats, when after that. None if it has no time."""
    board = fold(fleet.log, Board())
    task = board.tasks.get(board.task_id(typed))
    if not (task and task.due):
        return None
    now = fleet.now()
    spec = task.spec
    has_passed = ", which has passed" if task.due < now - timedelta(minutes=1) else ""
    sentence = f"{task.id} is due {format_resolved(task.due, fleet.zone)}{has_passed}."
    if not spec.repeat:
        return sentence
    if spec.from_completion:
        return f"{sentence} It repeats {spec.repeat}, from each completion."
    following = next_time(spec.repeat, spec.due or task.due, max(task.due, now), fleet.zone)
    return f"{sentence} It repeats ({spec.repeat}), next on {format_resolved(following, fleet.zone)}."


class TaskOutcome(Struct, frozen=True):
    """What a task's last completion left: its agent's reply, and where anything went that no commit has."""

    reply: str | None
    kept: list[str]


def task_outcome(fleet: OpenInstance, name: str) -> TaskOutcome:
    board = fold(fleet.log, Board())
    task = task_named(fleet, board, name)
    kept = {(each.trash, each.branch): each for each in kept_work(fleet, board, name)}
    there = [each for each in kept.values() if not each.trash or Path(each.trash).exists()]
    return TaskOutcome(
        read_string(fleet.log, task.reply) if task and task.reply else None,
        [describe_kept(fleet.log, each) for each in there[-3:]],
    )


def _row(
    fleet: OpenInstance,
    scheduler: SchedulerState,
    task: Task,
    change: Change | None,
    locks: TaskFileLocks,
    reader: TitleReader,
    now: datetime,
) -> TaskRow:
    spec = task.spec
    held = task.live_claim(now)
    return TaskRow(
        **{
            name: getattr(spec, name)
            for name in spec.__struct_fields__
            if name not in ("title", "notes", "due", "hops", "work_origin", "role", "reports_to", "reminder")
        },
        id=task.id,
        title=read_string(fleet.log, reader.title_of(spec)),
        is_reminder=bool(spec.reminder),
        reports_to=f"{spec.reports_to.agent}@{spec.reports_to.conversation}" if spec.reports_to else None,
        notes=read_string(fleet.log, spec.notes) if spec.notes else None,
        due=task.due,
        due_local=format_resolved(task.due, fleet.zone) if task.due else None,
        rest_until=task.rest_until,
        status=status_of(task, now),
        created=task.created,
        completed=task.done,
        agent=held.agent if held else None,
        claim=held.claim if held else None,
        lease_until=task.lease_until if held else None,
        block_reason=block_reason_of(scheduler, task, locks, now),
        question=read_string(fleet.log, task.question.question) if task.question else None,
        failures=task.failures,
        trouble=read_string(fleet.log, task.trouble) if task.trouble else None,
        last_failure=read_string(fleet.log, task.last_failure) if task.last_failure else None,
        **task.usage.figures,
        change=change_row(fleet.log, scheduler.board, change),
        workflow=spec.role.workflow if spec.role else None,
        step_kind=spec.role.kind if spec.role else None,
        criteria=tuple(read_string(fleet.log, spec.role.criteria).split("\n"))
        if spec.role and spec.role.criteria
        else (),
    )


def list_lists(fleet: OpenInstance) -> dict[str, int]:
    """Return each list's name, with its number of open tasks."""
    board = fold(fleet.log, Board())
    empty = dict.fromkeys((*fleet.settings.agents, TEAM_LIST, *sorted(board.lists)), 0)
    return empty | Counter(task.spec.list for task in board.tasks.values() if not task.issue)


def known_list(fleet: OpenInstance, typed: str) -> str:
    name = typed.strip().lower()
    lists = list_lists(fleet)
    if name not in lists:
        hint = did_you_mean(name, lists) or f" There are: {', '.join(lists)}."
        raise NotFound(f"There is no agent or list {typed[:64]!r}.{hint}")
    return name
