"""Why a task is not running, and until when. It asks the same rules as the heartbeat, in the same order."""

from datetime import datetime

from msgspec import Struct

from fleetlog.events.budget import VerdictRecorded
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.issues.issue_queue import withheld
from fleetlog.events.rules.scheduling.admission import admit
from fleetlog.events.rules.scheduling.heartbeat import awaits_run, takers
from fleetlog.events.rules.scheduling.scheduler_state import Situation
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.claims import Locks
from fleetlog.events.rules.tasks.ready import ready_at


class Holdup(Struct, frozen=True):
    reason: str
    until: datetime | None = None  # when it ends, if time alone ends it


def holdup(situation: Situation, task: Task, locks: Locks, now: datetime) -> Holdup | None:
    """None for a task that is done, is held, or only waits for its turn."""
    if task.done or task.live_claim(now):
        return None
    if task.parked:
        return Holdup("parked")
    if task.waits_for:
        return Holdup(f"waits for {', '.join(task.waits_for)}")
    if awaits_run(situation.board, task):
        return Holdup("waits for `fleetlog run`")
    if task.issue and (reason := withheld(situation.board, situation.settings, task.issue)):
        return Holdup(reason)
    if (ready := ready_at(task)) > now:
        resting = "cools down after a failure" if task.failures else "rests"
        return Holdup(resting if ready == task.rest_until else "not yet due", ready)
    if lock := locks.against(task):
        return Holdup(lock)
    if situation.control.paused:
        return Holdup("the fleet is paused")
    if task.spec.script:
        return None
    if not (agents := takers(situation, task)):
        if (own := situation.settings.agents.get(task.spec.list)) and own.node and own.jobs:
            return Holdup(f"it needs a worktree on the head, and {task.spec.list} runs on another node")
        avoided = task.spec.role and task.spec.role.avoid
        return Holdup(
            f"it needs an agent other than {avoided}" if avoided else f"no agent works the list {task.spec.list}"
        )
    found = [each for agent in agents if (each := _of_agent(situation, task, agent, now))]
    return _soonest(found) if len(found) == len(agents) else None


def _of_agent(situation: Situation, task: Task, agent: str, now: datetime) -> Holdup | None:
    admission = admit(situation, task, agent, now)
    if admission.capped:
        return Holdup(admission.capped.reason, admission.capped.until)
    return None if admission.verdict else _soonest([_of_gate(situation, each, now) for each in admission.refusals])


def _of_gate(situation: Situation, refusal: VerdictRecorded, now: datetime) -> Holdup:
    if parked := situation.limits.parking(refusal.backend, now):
        return Holdup(refusal.reason, parked.until)
    readings = situation.quota.current(refusal.backend, now)
    opens = max((gate.opens_at(reading, refusal.tier, situation.settings.budget) for reading in readings), default=now)
    return Holdup(f"{refusal.backend}: {refusal.reason}", opens if opens > now else None)


def _soonest(holdups: list[Holdup]) -> Holdup:
    return min(holdups, key=lambda each: each.until.timestamp() if each.until else float("inf"))
