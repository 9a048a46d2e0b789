"""The heartbeat's tick, which decides which task goes to which agent next."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fleetlog.events.budget import BudgetVerdictRecorded
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.origins import spender_for_task
from fleetlog.events.rules.changes.review import why_behind_a_change
from fleetlog.events.rules.fleet.control import clear_alerts
from fleetlog.events.rules.issues.issue_queue import blocks_other_work, is_withdrawn, why_withheld
from fleetlog.events.rules.issues.issue_work import announce_claim
from fleetlog.events.rules.scheduling.admission import AdmissionDecision, admit, verdict_changes
from fleetlog.events.rules.scheduling.budget_alerts import cap_alert, outdated_alerts
from fleetlog.events.rules.scheduling.reminders import post_due_reminders
from fleetlog.events.rules.scheduling.retiming import retime_tasks
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.claims import TaskFileLocks, claim
from fleetlog.events.rules.tasks.ready import ready_at, ready_tasks
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import parked_subject
from fleetlog.events.tasks import SCRIPTS, TEAM_LIST, JobAssigned, TaskClaimed
from fleetlog.events.text import Text


def tick(scheduler: SchedulerState, now: datetime) -> list[Event]:
    """Return the events of the heartbeat's next step, or none if there is nothing to do.

    Each step is decided on the state that the last one left.
    """
    if retimed := retime_tasks(scheduler, now):
        return retimed
    if posted := post_due_reminders(scheduler, now):
        return posted
    if tidied := _tidy(scheduler, now):
        return tidied
    if not scheduler.control.may_start:
        return []
    board, settings = scheduler.board, scheduler.settings
    busy = Counter(held.agent for held in served_claims(board, now))
    ready = _first_of_each_kind(scheduler, now)
    # Scripts have as many slots as agents do, and take none of theirs.
    running_scripts = busy.pop(SCRIPTS, 0)
    script = next((task for task in ready if task.spec.script), None)
    if script and running_scripts < settings.heartbeat.slots:
        return _serve(scheduler, script, SCRIPTS, 0, now)
    refusals: list[BudgetVerdictRecorded] = []
    if busy.total() < settings.heartbeat.slots:
        for task, agent, admission in _candidates(scheduler, ready, now):
            refusals += admission.refusals
            if step := _act_on_admission(scheduler, task, agent, admission, now):
                return [*verdict_changes(scheduler, refusals, now), *step]
    return list(verdict_changes(scheduler, refusals, now))


def served_claims(board: Board, now: datetime) -> list[TaskClaimed]:
    """Return the heartbeat's claims that take a slot. A run gives up its slot while it waits for a subagent."""
    waiting = board.workflows.waiting_tasks(now)
    claims = (task.live_claim(now) for task in board.tasks.values() if task.claim and task.id not in waiting)
    return [held for held in claims if held and held.served]


def awaits_run(board: Board, task: Task) -> bool:
    """Return whether a task belongs to a plan, and waits for `fleetlog run` to let it be served."""
    workflow = board.workflows.of(task.spec)
    return workflow is not None and not workflow.serves(task.id)


def eligible_agents(scheduler: SchedulerState, task: Task) -> list[str]:
    """Return the agents that the task may go to."""
    return [agent for agent in scheduler.settings.agents if _may_take(scheduler, task, agent)]


def _may_take(scheduler: SchedulerState, task: Task, agent: str) -> bool:
    spec = task.spec
    agent_settings = scheduler.settings.agents[agent]
    takes_jobs = agent_settings.jobs > 0
    workflow = scheduler.board.workflows.of(spec)
    # An agent on a remote node has neither the project nor the worktrees.
    change = scheduler.board.changes.open.get(task.id)
    if agent_settings.node and (spec.list != agent or task.issue or change or (workflow and workflow.begun.branch)):
        return False
    if change and change.is_sent_back and spec.list == TEAM_LIST and _is_at_work(scheduler, change.agent):
        return agent == change.agent  # a revision goes to its author
    if task.asker and spec.list == TEAM_LIST and _is_at_work(scheduler, task.asker):
        return agent == task.asker  # and an answer to whoever asked
    if not spec.role or not workflow:
        return takes_jobs and spec.list in (agent, TEAM_LIST)
    if agent == spec.role.avoid:
        return False
    if workflow.opened and workflow.opened.agent:
        return agent == workflow.opened.agent and (bool(workflow.only) or spec.list in (agent, TEAM_LIST))
    return spec.list == agent or (spec.list == TEAM_LIST and takes_jobs)


def _is_at_work(scheduler: SchedulerState, agent: str) -> bool:
    """Return whether an agent exists, and takes tasks on the head."""
    agent_settings = scheduler.settings.agents.get(agent)
    return bool(agent_settings and agent_settings.jobs and not agent_settings.node)


def next_change(scheduler: SchedulerState, now: datetime) -> datetime | None:
    """Return when time alone next makes a task ready, or ends a lease or a backend's parking."""
    times = [
        task.lease_until or ready_at(task, scheduler.settings)
        for task in scheduler.board.tasks.values()
        if not task.parked
    ]
    times += [parked.until for parked in scheduler.availability.parkings(now)]
    return min((time for time in times if time > now), default=None)


def _tidy(scheduler: SchedulerState, now: datetime) -> list[Event]:
    """End one claim that ran out or whose issue was withdrawn, or else clear the alerts whose cause is gone."""
    for task in scheduler.board.tasks.values():
        if task.claim and not task.live_claim(now):
            reason = f"The claim {task.claim.claim} of {task.claim.agent} ran out before the task was finished."
            return scheduler.transition(task, task.claim.agent, now).fail(Text.of(reason))
        if task.claim and task.issue and is_withdrawn(task.issue, task.claim.agent):
            return scheduler.transition(task, task.claim.agent, now).release()
    # A person's change to an issue unparks it with no board event, so its alert has to be cleared here.
    parked = {parked_subject(task.id) for task in scheduler.board.tasks.values() if task.parked}
    ended = (each for each in scheduler.control.alerts if each.startswith(parked_subject("")) and each not in parked)
    return clear_alerts(scheduler.control, *ended, *outdated_alerts(scheduler, now))


def _candidates(
    scheduler: SchedulerState, ready: list[Task], now: datetime
) -> Iterator[tuple[Task, str, AdmissionDecision]]:
    """Yield each pair of a ready task and an agent that may take it, in serving order, with its admission."""
    agents = scheduler.settings.agents
    urgent_agents = {task.spec.list for task in ready if task.issue and blocks_other_work(task.issue)}
    board = scheduler.board
    # A workflow's tasks count only against the fleet's slots.
    jobs = Counter(
        held.agent
        for task in board.tasks.values()
        if not task.spec.role and (held := task.live_claim(now)) and held.served
    )
    for agent in sorted(agents, key=lambda name: (name not in urgent_agents, board.last_served.get(name, 0))):
        judged: dict[object, AdmissionDecision] = {}
        has_room = jobs[agent] < agents[agent].jobs
        for task in ready:
            if (has_room or task.spec.role) and not task.spec.script and _may_take(scheduler, task, agent):
                kind = _admission_key(task)
                if kind not in judged:
                    judged[kind] = admit(scheduler, task, agent, now)
                yield task, agent, judged[kind]


def _first_of_each_kind(scheduler: SchedulerState, now: datetime) -> list[Task]:
    """Return the first task of each kind among the ready ones that nothing blocks.

    Tasks of one kind get the same decision, so a long backlog costs a tick little.
    """
    board = scheduler.board
    locks = TaskFileLocks(board, now)
    firsts: dict[object, Task] = {}
    for task in ready_tasks(board, scheduler.settings, now):
        spec = task.spec
        kind: object = (spec.list, spec.script, spec.role and spec.role.avoid, _admission_key(task))
        if task.issue or task.asker or task.id in board.changes.open:
            kind = task.id
        if kind in firsts or locks.against(task) or awaits_run(board, task) or why_behind_a_change(board, task):
            continue
        if not (task.issue and why_withheld(board, scheduler.settings, task.issue)):
            firsts[kind] = task
    return list(firsts.values())


def _admission_key(task: Task) -> tuple[object, ...]:
    """Return every field of a task that `admit` reads, as a key under which to cache its result."""
    spec = task.spec
    spent = task.id if task.claims else None  # only a task that has run can have been charged
    caps = (spent, spec.work_origin, spec.role and spec.role.workflow)
    return (spec.starred, spec.priority, not task.issue, task.fallback_index, spec.model, caps)


def _act_on_admission(
    scheduler: SchedulerState, task: Task, agent: str, admission: AdmissionDecision, now: datetime
) -> list[Event]:
    """Act on an admission: serve the task, park it at its own cap, or raise the alert on any other."""
    capped = admission.capped
    if admission.verdict is None:
        if not capped:
            return []
        alert = cap_alert(scheduler, capped, spender_for_task(scheduler.board, task, agent), now)
        # A subagent that waited for its origin would keep its parent waiting too.
        is_final = capped.scope == "task" or (task.spec.role and not capped.until)
        return [*alert, *(scheduler.transition(task, agent, now).park(capped.reason, task.stalls) if is_final else ())]
    return [admission.verdict, *_serve(scheduler, task, agent, admission.fallback_index, now)]


def _serve(scheduler: SchedulerState, task: Task, agent: str, fallback_index: int, now: datetime) -> list[Event]:
    claimed = claim(scheduler.board, task.id, agent, now, scheduler.settings.heartbeat.lease, served=True)
    return [
        claimed,
        JobAssigned(
            agent=agent,
            task=task.id,
            claim=claimed.claim,
            fallback_index=fallback_index,
            hops=task.spec.hops,
            in_workflow=bool(task.spec.role),
        ),
        *announce_claim(task),
    ]


def next_tick(interval: timedelta, now: datetime) -> datetime:
    """Return the time of the next tick. Ticks fall on whole multiples of the interval, so any process can tell."""
    return now + interval - (now - datetime.fromtimestamp(0, UTC)) % interval
