"""Whether a task may start now, and on which backend: the caps, then each backend's parking and the gate."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from fleetlog.events.budget import BudgetVerdictRecorded
from fleetlog.events.event import Event
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.availability import verdict_key
from fleetlog.events.rules.budget.caps import BudgetCapRefusal
from fleetlog.events.rules.fleet.control import raise_alert
from fleetlog.events.rules.fleet.models import backend_name, chain_for
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Task


class AdmissionDecision(Struct, frozen=True):
    """The decision on whether a task may start: the backend that it gets, or the verdicts or the cap against it."""

    fallback_index: int = 0
    verdict: BudgetVerdictRecorded | None = None  # the one that lets it through
    refusals: tuple[BudgetVerdictRecorded, ...] = ()
    capped: BudgetCapRefusal | None = None


def tier_of(task: Task) -> str:
    """Return the budget gate's tier for a task: critical if it is starred, otherwise its source and priority."""
    return gate.CRITICAL if task.spec.starred else f"{'linear' if task.issue else '2do'}:{task.spec.priority}"


def admit(scheduler: SchedulerState, task: Task, agent: str, now: datetime) -> AdmissionDecision:
    """Check the caps, and then find the first backend in the agent's chain that may run the task."""
    allowed = scheduler.allowance(agent, task, now)
    if isinstance(allowed, BudgetCapRefusal):
        return AdmissionDecision(capped=allowed)
    settings = scheduler.settings
    refusals: list[BudgetVerdictRecorded] = []
    chain = chain_for(settings, settings.agents[agent], task.spec.model)
    for fallback_index in range(min(task.fallback_index, len(chain) - 1), len(chain)):
        backend = backend_name(chain[fallback_index].runner, chain[fallback_index].model)
        verdict = verdict_on(scheduler, backend, tier_of(task), now)
        if passes(verdict):
            return AdmissionDecision(fallback_index, verdict, tuple(refusals))
        refusals.append(verdict)
    return AdmissionDecision(refusals=tuple(refusals))


def passes(verdict: BudgetVerdictRecorded) -> bool:
    """Return whether work may run under a verdict, as it always may in shadow mode."""
    return verdict.allowed or not verdict.enforced


def verdict_on(scheduler: SchedulerState, backend: str, tier: str, now: datetime) -> BudgetVerdictRecorded:
    """Return the verdict on one tier of a backend, from its parking or else from the budget gate."""
    if parked := scheduler.availability.parking(backend, now):
        # A run on a parked backend would only fail, so this applies to critical work and in shadow mode too.
        reason = f"{backend} is parked ({parked.outcome})"
        return BudgetVerdictRecorded(
            backend=backend, tier=tier, allowed=False, enforced=True, reason=reason, resets_at=parked.until
        )
    settings = scheduler.settings.budget
    paces = [gate.pace(reading, settings, now) for reading in scheduler.quota.current(backend, now)]
    verdict = gate.judge(paces, tier, settings, unreadable=scheduler.availability.is_unreadable(backend, settings))
    window = next((pace for pace in paces if pace.key == verdict.governing_window), None)
    return BudgetVerdictRecorded(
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
    scheduler: SchedulerState, refusals: Iterable[BudgetVerdictRecorded], now: datetime
) -> list[BudgetVerdictRecorded]:
    """Return the verdicts that differ from the last ones recorded.

    A blocked tier is judged again until it opens, whether or not any work waits for it.
    """
    recorded = scheduler.availability.verdicts
    blocked = (verdict_on(scheduler, old.backend, old.tier, now) for old in recorded.values() if not old.allowed)
    current = {verdict_key(verdict): verdict for verdict in (*blocked, *refusals)}
    return [new for key, new in current.items() if key not in recorded or _gist(new) != _gist(recorded[key])]


def cap_alert(scheduler: SchedulerState, capped: BudgetCapRefusal, agent: str, now: datetime) -> list[Event]:
    """Raise an alert that a daily cap is reached, unless only other runs' reservations are in the way."""
    if capped.for_now:
        return []
    who = "The fleet" if capped.scope == "fleet" else agent
    text = f"{who} starts no more runs today: {capped.reason}. Raise that cap, or wait for midnight."
    return raise_alert(
        scheduler.control, cap_subject(agent if capped.scope == "agent" else None), text, now, capped.until
    )


def cap_subject(agent: str | None) -> str:
    """Return the subject of the alert on an agent's daily cap or, with None, on the fleet's."""
    return f"cap/agent/{agent}" if agent else "cap/fleet"


def _gist(verdict: BudgetVerdictRecorded) -> tuple[bool, bool]:
    return verdict.allowed, verdict.enforced
