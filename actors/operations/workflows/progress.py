"""Reading a workflow, and following one until it can go no further."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.tasks.board import TaskRow, show_tasks
from fleetlog.actors.operations.tasks.history import find_workflow, workflows_of
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.event import Record
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.money import RowWithCost
from fleetlog.events.rules.scheduling.block_reasons import block_reason_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState, workflow_id
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import BOARD
from fleetlog.events.workflows import Kind


class WorkflowRow(RowWithCost, frozen=True, kw_only=True):
    """A workflow as it is shown, with its progress and its tasks."""

    id: str
    kind: Kind
    title: str
    project: str
    status: str  # open, or how it ended
    begun: datetime
    done: int
    total: int
    result: str | None
    tasks: list[TaskRow]


def all_workflows(fleet: OpenInstance) -> list[OpenWorkflowState]:
    return workflows_of(fleet, fold(fleet.log, Board()))


def workflow_named(fleet: OpenInstance, typed: str) -> OpenWorkflowState:
    name = workflow_id(typed)
    if not (name and (found := find_workflow(fleet, fold(fleet.log, Board()), name))):
        raise NotFound(f"There is no workflow {typed[:40]!r}. `fleetlog workflow list` shows them.")
    return found


def plans_of(fleet: OpenInstance, project: str) -> list[OpenWorkflowState]:
    """Return a project's plans, one for each cycle, the latest last."""
    return [each for each in workflows_of(fleet, fold(fleet.log, Board()), project) if each.begun.kind == "plan"]


def latest_plan(fleet: OpenInstance, project: str) -> OpenWorkflowState:
    if not (plans := plans_of(fleet, project)):
        raise Refused(f"{project} has no plan. Make one with `fleetlog plan --generate`.")
    return plans[-1]


def workflow_row(fleet: OpenInstance, workflow: OpenWorkflowState, *, with_tasks: bool = True) -> WorkflowRow:
    """Build the row that shows a workflow."""
    members = workflow.members
    ended = workflow.ended
    rows = {row.id: row for row in show_tasks(fleet, members)} if with_tasks else {}
    return WorkflowRow(
        id=workflow.id,
        kind=workflow.begun.kind,
        title=read_string(fleet.log, workflow.begun.title),
        project=workflow.begun.project,
        status=ended.outcome if ended else "open",
        begun=workflow.time,
        done=len(members) - len(workflow.open_tasks),
        total=len(members),
        **sum((member.usage for member in members.values()), Usage()).figures,
        result=read_string(fleet.log, ended.result) if ended else None,
        tasks=[rows[name] for name in members if name in rows],
    )


def follow(
    caller: Caller, name: str, since: int, timeout: timedelta
) -> Iterator[tuple[OpenWorkflowState, Record | None]]:
    """Yield a workflow with each of its tasks' events, and with None between batches.

    It ends once nothing runs, and nothing can start within `timeout`.
    """
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    with EventLogWatcher(caller) as watch:
        while True:
            is_running = caller.instance.is_running()
            folds.catch_up()
            workflow = scheduler.board.workflows.open.get(name) or workflow_named(caller, name)
            new_events = EventFilter(since, folds.position, [BOARD])
            since = folds.position
            for record in scan(caller.log, new_events):
                if getattr(record.event, "task", None) in workflow.members:
                    yield workflow, record
            yield workflow, None
            if not can_go_on(scheduler, workflow, caller.now(), timeout):
                return
            if not is_running:
                raise Refused("The fleet has stopped. Nothing is lost: the work goes on when it is started again.")
            watch.signals()


def can_go_on(scheduler: SchedulerState, workflow: OpenWorkflowState, now: datetime, timeout: timedelta) -> bool:
    """Say whether one of a workflow's tasks runs, or may start within `timeout`."""
    if workflow.ended:
        return False
    tasks = [scheduler.board.tasks[name] for name in workflow.open_tasks if workflow.serves(name)]
    if workflow.begun.kind != "plan" and all(task.parked for task in tasks):
        return True  # the heartbeat is about to end it
    if any(task.claim for task in tasks):
        return True
    locks = TaskFileLocks(scheduler.board, now)

    def may_start(task: Task) -> bool:
        found = block_reason_of(scheduler, task, locks, now)
        if not found or (found.until and found.until <= now + timeout):
            return True
        is_behind_a_run = any(scheduler.board.tasks[other].claim for other in task.waits_for)
        return not task.parked and (is_behind_a_run or found.reason == locks.against(task))

    return any(map(may_start, tasks))
