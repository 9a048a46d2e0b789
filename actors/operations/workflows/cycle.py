"""What follows the plan in a cycle: letting it run, checks by another agent, a person's findings, and shipping."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec
from fleetlog.actors.operations.workflows.changelog import CHANGELOG
from fleetlog.actors.operations.workflows.planning import plan_in
from fleetlog.actors.operations.workflows.projects import must_have_its_work, target_of
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.fleet.control import clear_alerts
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import parked_subject
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.rules.workflows.plans import remove_tasks
from fleetlog.events.tasks import SHIP, TEAM_LIST, TaskAdded, TaskReopened, TaskSpec, TaskUpdated, WorkflowRole
from fleetlog.events.text import Text, excerpt
from fleetlog.events.workflows import PlanPaused, PlanStarted


class PlanRunOptions(Struct, frozen=True):
    """Which of a plan's tasks `fleetlog run` works, and on which agent."""

    tasks: Sequence[str] = ()
    agent: str | None = None
    retries: bool = False  # whether parked tasks are tried again
    review: bool = False  # whether each task's work waits for review, and is not merged
    with_others: bool = False  # whether the project's one-off tasks join the plan, and so skip their review


def _decide(caller: Caller, action: str, rule: Callable[[SchedulerState], Sequence[Event]]) -> list[Event]:
    caller.must_be_operator(action)
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    return [record.event for record in folds.decide(lambda: rule(scheduler), caller.by)]


def _added(board: Board, specs: Sequence[TaskSpec]) -> list[TaskAdded]:
    return [TaskAdded(task=board.new_id(number), spec=spec) for number, spec in enumerate(specs, 1)]


def _ids(events: Sequence[Event]) -> list[str]:
    return [event.task for event in events if isinstance(event, TaskAdded)]


def must_have_a_plan(board: Board, project: str) -> OpenWorkflowState:
    if not (plan := board.workflows.plan_of(project)):
        raise Refused(f"{project} has no plan. Make one with `fleetlog plan --generate`.")
    return plan


def open_plan(caller: Caller, project: str, scope: PlanRunOptions) -> str:
    """Let a project's plan run, and return its id.

    A one-off task of the project joins it only if that is asked for, since it is then merged without review.
    """
    target = target_of(project)
    agent = caller.known_agent(scope.agent) if scope.agent else None
    if earlier := fold(caller.log, Board()).workflows.plan_of(project):
        must_have_its_work(earlier, target)

    def rule(scheduler: SchedulerState) -> list[Event]:
        board = scheduler.board
        now = caller.now()
        only = tuple(dict.fromkeys(board.non_issue_task(name).id for name in scope.tasks))
        plan, begun = plan_in(caller, board, project)
        plain = _joinable(scheduler, project, now, only) if only or scope.with_others else []
        members = [*plan.open_tasks, *(task.id for task in plain)]
        if begun and not plain and not only:
            raise Refused(
                f"{project} has no plan. Make one with `fleetlog plan --generate`."
                " `fleetlog up` works the tasks that you added, for your review, and `run --all` merges them."
            )
        chosen = _chosen_tasks(board, plan, only, members)
        # A ship task left by an interrupted try would write the changelog before the work that was added since.
        stale = [] if only or not (plain or _unshipped(plan)) else _idle_ship_tasks(board, plan)
        members = [name for name in members if name not in stale]
        unclaimed = [board.tasks[name] for name in chosen or members if not board.tasks[name].claim]
        # Reopening a task would drop the question that it waits on.
        resting = [task.id for task in unclaimed if task.rest_until and not task.question]
        reopened = [task.id for task in unclaimed if (scope.retries if task.parked else task.id in resting)]
        return [
            *begun,
            *remove_tasks(scheduler.control, stale),
            *(
                TaskUpdated(task=task.id, spec=replace(task.spec, role=WorkflowRole(workflow=plan.id)))
                for task in plain
            ),
            *(TaskReopened(task=name) for name in reopened),
            *clear_alerts(scheduler.control, *map(parked_subject, reopened)),
            PlanStarted(workflow=plan.id, target=target, only=tuple(chosen), agent=agent, review=scope.review),
        ]

    *_, opened = _decide(caller, "run a plan", rule)
    assert isinstance(opened, PlanStarted)
    return opened.workflow


def _chosen_tasks(board: Board, plan: OpenWorkflowState, only: Sequence[str], members: Sequence[str]) -> list[str]:
    """Return the tasks that were named, with those that fix them or resolve their conflicts."""
    chosen = list(only)
    for name in plan.open_tasks:
        if (role := plan.members[name].role).about in chosen and role.kind == "build":
            chosen.append(name)
    for name in only:
        if name not in members:
            raise Refused(f"{name} is held, repeats, or is of another project or workflow, so `run` cannot take it.")
        if missing := [each for each in board.tasks[name].waits_for if each not in chosen]:
            raise Refused(f"{name} waits for {', '.join(missing)}. Add --task {missing[0]}, or leave --task out.")
    return chosen


def _unshipped(plan: OpenWorkflowState) -> list[str]:
    return [name for name in plan.open_tasks if plan.members[name].role.kind != "ship"]


def _idle_ship_tasks(board: Board, plan: OpenWorkflowState) -> list[str]:
    tasks = (board.tasks[name] for name in plan.open_tasks if plan.members[name].role.kind == "ship")
    return [task.id for task in tasks if not (task.claim or task.waits_for)]


def tasks_beside_plan(caller: Caller, project: str) -> list[str]:
    """Return the project's one-off tasks that could join its plan, if it has one."""
    scheduler = fold_scheduler_state(StateTracker(caller.log))
    if not scheduler.board.workflows.plan_of(project):
        return []
    return [task.id for task in _joinable(scheduler, project, caller.now(), ())]


def _joinable(scheduler: SchedulerState, project: str, now: datetime, only: Sequence[str]) -> list[Task]:
    return [task for task in scheduler.board.tasks.values() if _can_join(scheduler, task, project, now, only)]


def _can_join(scheduler: SchedulerState, task: Task, project: str, now: datetime, only: Sequence[str]) -> bool:
    spec = task.spec
    if spec.project != project or spec.role or spec.repeat or spec.script or task.issue or task.claim:
        return False
    if spec.in_place or task.id in scheduler.board.changes.open:
        return False
    is_for_an_agent = spec.list in (TEAM_LIST, *scheduler.settings.agents)
    return task.id in only if only else is_for_an_agent and not (task.due and task.due > now)


def hold_plan(caller: Caller, plan: str) -> None:
    """Stop serving a plan's tasks until it is opened again."""

    def rule(scheduler: SchedulerState) -> list[Event]:
        found = scheduler.board.workflows.open.get(plan)
        return [PlanPaused(workflow=plan)] if found and found.opened else []

    _decide(caller, "hold a plan", rule)


def add_checks(caller: Caller, project: str) -> list[str]:
    """Add a verify task for each finished task that has none, and return their ids."""

    def rule(scheduler: SchedulerState) -> list[TaskAdded]:
        plan = must_have_a_plan(scheduler.board, project)
        agents = scheduler.settings.agents
        checked = {member.role.about for member in plan.members.values() if member.role.kind == "verify"}
        finished = {
            name: m
            for name, m in plan.builds.items()
            if m.done and name not in checked and name not in scheduler.board.changes.open
        }
        for name, member in finished.items():
            if not any(agent_settings.jobs for agent, agent_settings in agents.items() if agent != member.agent):
                raise Refused(
                    f"{name} needs a check by another agent than {member.agent}. `fleetlog agent create` adds one."
                )
        specs = [
            TaskSpec(
                title=Text.of(f"Verify {name}: {excerpt(read_string(caller.log, member.spec.title), 200)}"),
                list=TEAM_LIST,
                project=project,
                notify_on="never",
                role=WorkflowRole(workflow=plan.id, kind="verify", about=name, avoid=member.agent),
            )
            for name, member in finished.items()
        ]
        return _added(scheduler.board, specs)

    return _ids(_decide(caller, "verify a plan", rule))


def add_finding(caller: Caller, project: str, finding: str) -> str:
    """Add a task to the plan for something that a person found in testing, and return its id."""
    title, _, notes = finding.strip().partition("\n")
    draft = TaskDraft(title=title, notes=notes, tags=("uat",), notify_on="never")
    spec = replace(apply_draft(caller, blank_spec(caller, None), draft, None), project=project)

    def rule(scheduler: SchedulerState) -> list[Event]:
        plan, begun = plan_in(caller, scheduler.board, project)
        return [*begun, *_added(scheduler.board, [replace(spec, role=WorkflowRole(workflow=plan.id))])]

    return _ids(_decide(caller, "record a finding", rule))[0]


def ship_task_spec(role: WorkflowRole, project: str, version: str | None = None) -> TaskSpec:
    """Return the spec of the task that writes the changelog."""
    if version is not None and not re.fullmatch(r"[\w.+-]{1,64}", version):
        raise Refused("A version has up to 64 letters, digits and . + - characters, such as 1.4.0.")
    return TaskSpec(
        title=Text.of(f"Write the changelog{f' of {version}' if version else ''}"),
        list=TEAM_LIST,
        project=project,
        notes=Text.of(version) if version else None,
        files=(CHANGELOG,),
        script=SHIP,
        role=role,
        notify_on="never",
    )


def must_be_ready_to_ship(board: Board, project: str) -> OpenWorkflowState:
    plan = must_have_a_plan(board, project)
    if left := _unshipped(plan):
        raise Refused(
            f"The plan still has {', '.join(left[:20])} open. `fleetlog run` works them; `task remove` drops one."
        )
    if waiting := [name for name in plan.members if name in board.changes.open]:
        raise Refused(f"The changes of {', '.join(waiting[:20])} are not accepted yet. `fleetlog review` lists them.")
    if not plan.builds:
        raise Refused("Nothing was built in this cycle, so there is nothing to ship.")
    return plan


def add_ship_task(caller: Caller, project: str, version: str | None) -> str:
    """Add the task that ships a plan, and return its id. One that an earlier try left is reused."""
    target = target_of(project)

    def rule(scheduler: SchedulerState) -> list[Event]:
        plan = must_be_ready_to_ship(scheduler.board, project)
        must_have_its_work(plan, target)
        spec = ship_task_spec(WorkflowRole(workflow=plan.id, kind="ship", about=plan.id), project, version)
        if plan.open_tasks:
            return [TaskUpdated(task=plan.open_tasks[0], spec=spec)]
        return [*_added(scheduler.board, [spec])]

    [event] = _decide(caller, "ship", rule)
    assert isinstance(event, TaskAdded | TaskUpdated)
    return event.task
