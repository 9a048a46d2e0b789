"""Whether a task may start now, and on which backend: the caps, then each backend's parking and the gate."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from fleetlog.events.budget import VerdictRecorded
from fleetlog.events.event import Event
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.availability import verdict_key
from fleetlog.events.rules.budget.caps import CapReached
from fleetlog.events.rules.fleet.control import alert
from fleetlog.events.rules.fleet.models import backend_name, chain_for
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Task


class Admission(Struct, frozen=True):
    fallback_index: int = 0
    verdict: VerdictRecorded | None = None  # the one that lets it through
    refusals: tuple[VerdictRecorded, ...] = ()
    capped: CapReached | None = None


def tier_of(task: Task) -> str:
    return gate.CRITICAL if task.spec.starred else f"{'linear' if task.issue else '2do'}:{task.spec.priority}"


def admit(scheduler: SchedulerState, task: Task, agent: str, now: datetime) -> Admission:
    if isinstance(capped := scheduler.allowance(agent, task, now), CapReached):
        return Admission(capped=capped)
    settings, refusals = scheduler.settings, list[VerdictRecorded]()
    chain = chain_for(settings, settings.agents[agent], task.spec.model)
    for fallback_index in range(min(task.fallback_index, len(chain) - 1), len(chain)):
        backend = backend_name(chain[fallback_index].runner, chain[fallback_index].model)
        if passes(verdict := verdict_on(scheduler, backend, tier_of(task), now)):
            return Admission(fallback_index, verdict, tuple(refusals))
        refusals.append(verdict)
    return Admission(refusals=tuple(refusals))


def passes(verdict: VerdictRecorded) -> bool:
    return verdict.allowed or not verdict.enforced


def verdict_on(scheduler: SchedulerState, backend: str, tier: str, now: datetime) -> VerdictRecorded:
    if parked := scheduler.limits.parking(backend, now):
        # This is no matter of pace: a run would only fail, so it holds for critical work and in shadow mode too.
        reason = f"{backend} is parked ({parked.outcome})"
        return VerdictRecorded(
            backend=backend, tier=tier, allowed=False, enforced=True, reason=reason, resets_at=parked.until
        )
    settings = scheduler.settings.budget
    paces = [gate.pace(reading, settings, now) for reading in scheduler.quota.current(backend, now)]
    verdict = gate.judge(paces, tier, settings, unreadable=scheduler.limits.is_blind(backend, settings))
    window = next((pace for pace in paces if pace.key == verdict.governing_window), None)
    return VerdictRecorded(
        backend=backend,
        tier=tier,
        allowed=verdict.allowed,
        enforced=settings.enabled and settings.mode == "enforce",
        reason=verdict.reason,
        window=verdict.governing_window,
        utilization=window.utilization if window else None,
        pace_target=window.pace_target if window else None,
        ceiling=verdict.ceiling,
        resets_at=window.resets_at if window else None,
    )


def verdict_changes(
    scheduler: SchedulerState, refusals: Iterable[VerdictRecorded], now: datetime
) -> list[VerdictRecorded]:
    """The verdicts that differ from the last ones recorded. A block is followed until it ends, with work or without."""
    recorded = scheduler.limits.verdicts
    blocked = (verdict_on(scheduler, old.backend, old.tier, now) for old in recorded.values() if not old.allowed)
    current = {verdict_key(verdict): verdict for verdict in (*blocked, *refusals)}
    return [new for key, new in current.items() if key not in recorded or _gist(new) != _gist(recorded[key])]


def cap_alert(scheduler: SchedulerState, capped: CapReached, agent: str, now: datetime) -> list[Event]:
    if capped.for_now:
        return []
    who = "The fleet" if capped.scope == "fleet" else agent
    text = f"{who} starts no more runs today: {capped.reason}. Raise that cap, or wait for midnight."
    return alert(scheduler.control, cap_subject(agent if capped.scope == "agent" else None), text, now, capped.until)


def cap_subject(agent: str | None) -> str:
    return f"cap/agent/{agent}" if agent else "cap/fleet"


def _gist(verdict: VerdictRecorded) -> tuple[bool, bool]:
    return verdict.allowed, verdict.enforced
