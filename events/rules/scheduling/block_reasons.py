"""Why a task is not running, and until when. It asks the same rules as the heartbeat, in the same order."""

from datetime import datetime

from msgspec import Struct

from fleetlog.events.budget import BudgetVerdictRecorded
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.availability import account_in
from fleetlog.events.rules.changes.review import why_behind_a_change
from fleetlog.events.rules.issues.issue_queue import why_withheld
from fleetlog.events.rules.scheduling.admission import AdmissionDecision, admit
from fleetlog.events.rules.scheduling.heartbeat import awaits_run, eligible_agents
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.ready import ready_at
from fleetlog.events.rules.tasks.task_state import Task


class BlockReason(Struct, frozen=True):
    """The reason why a task is not running."""

    reason: str
    until: datetime | None = None  # when it ends, if time alone ends it


def block_reason_of(scheduler: SchedulerState, task: Task, locks: TaskFileLocks, now: datetime) -> BlockReason | None:
    """Return what blocks a task, or None if it is done, is claimed, or only waits for its turn."""
    if task.done or task.live_claim(now):
        return None
    if task.parked:
        return BlockReason("parked")
    if task.question:
        return BlockReason(f"waits for `fleetlog task answer {task.id} TEXT`")
    if task.waits_for:
        return BlockReason(f"waits for {', '.join(task.waits_for)}")
    if awaits_run(scheduler.board, task):
        return BlockReason("waits for `fleetlog run`")
    if reason := why_behind_a_change(scheduler.board, task):
        return BlockReason(reason)
    if task.issue and (reason := why_withheld(scheduler.board, scheduler.settings, task.issue)):
        return BlockReason(reason)
    if (ready := ready_at(task, scheduler.settings)) > now:
        resting = "cools down after a failure" if task.failures else "rests"
        return BlockReason(resting if ready == task.rest_until else "not yet due", ready)
    if task.spec.reminder:
        return None
    if lock := locks.against(task):
        return BlockReason(lock)
    if scheduler.control.paused:
        return BlockReason("the fleet is paused")
    if task.spec.script:
        return None
    if not (agents := eligible_agents(scheduler, task)):
        agent_settings = scheduler.settings.agents.get(task.spec.list)
        if agent_settings and agent_settings.node and agent_settings.jobs:
            return BlockReason(f"it needs a worktree on the head, and {task.spec.list} runs on another node")
        if task.spec.role and task.spec.role.avoid:
            return BlockReason(f"it needs an agent other than {task.spec.role.avoid}")
        return BlockReason(f"no agent works the list {task.spec.list}")
    found = [each for agent in agents if (each := _reason_for_agent(scheduler, task, agent, now))]
    return _soonest(found) if len(found) == len(agents) else None


def _reason_for_agent(scheduler: SchedulerState, task: Task, agent: str, now: datetime) -> BlockReason | None:
    admission = admit(scheduler, task, agent, now)
    return None if admission.verdict else reason_for_admission(scheduler, admission, now)


def reason_for_admission(scheduler: SchedulerState, refused: AdmissionDecision, now: datetime) -> BlockReason:
    """Return the cap or the verdict, of those against some work, that lifts first."""
    cap = refused.capped
    capped = [BlockReason(f"{cap.reason} ({cap.fix} raises that)", cap.until)] if cap else []
    return _soonest([*capped, *(_reason_for_refusal(scheduler, each, now) for each in refused.refusals)])


def _reason_for_refusal(scheduler: SchedulerState, refusal: BudgetVerdictRecorded, now: datetime) -> BlockReason:
    account = account_in(refusal)
    if parked := scheduler.availability.parking(account, now):
        return BlockReason(refusal.reason, parked.until)
    readings = scheduler.quota.with_estimates(account, scheduler.quota.current(account, now), now)
    opens = max((gate.opens_at(reading, refusal.tier, scheduler.settings.budget) for reading in readings), default=now)
    return BlockReason(f"{account.key}: {refusal.reason}", opens if opens > now else None)


def _soonest(reasons: list[BlockReason]) -> BlockReason:
    return min(reasons, key=lambda each: each.until.timestamp() if each.until else float("inf"))
