"""Recording a quota reading, and reporting what the budget gate would decide."""

from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.budget import WINDOW_LENGTHS, QuotaReadingRecorded, Window
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.availability import BackendAvailabilityState, update_parking
from fleetlog.events.rules.budget.quota import QuotaState
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.runners import AGENT_CLIS

_WINDOWS: dict[str, Window] = {
    "five_hour": "five_hour",
    "5h": "five_hour",
    "seven_day": "seven_day",
    "7d": "seven_day",
    "week": "seven_day",
}
_MAX_PERCENT = 1000  # paid overage can take a window past 100
_CLOCK_SKEW = timedelta(hours=1)


class BudgetStatus(Struct, frozen=True, kw_only=True):
    """One backend's quota, and the gate's verdict on each tier of work."""

    backend: str
    available: bool
    reason: str | None
    mode: str
    enabled: bool
    enforcing: bool
    hard_cap_pct: float
    drain_hours: float
    windows: list[gate.QuotaWindowPace]
    verdicts: dict[str, gate.BudgetVerdict]
    tier_verdicts: dict[str, gate.BudgetVerdict]
    hard_limits: dict[str, datetime]  # each parked backend, and until when
    opens_at: dict[str, datetime]  # each blocked tier, and when it passes if nothing more is used


def known_backend(typed: str) -> str:
    if (backend := typed.strip().lower()) not in AGENT_CLIS:
        hint = did_you_mean(backend, AGENT_CLIS) or f" Use one of: {', '.join(AGENT_CLIS)}."
        raise Refused(f"{typed!r} is not a backend with a quota.{hint}")
    return backend


def record_reading(caller: Caller, backend: str, window: str, utilization: str, resets_at: datetime | None) -> int:
    caller.must_be_operator("record a reading")
    if not (key := _WINDOWS.get(window.strip().lower().replace("-", "_"))):
        raise Refused(f"{window!r} is not a window. Use five_hour or seven_day.")
    try:
        percent = float(utilization.strip().removesuffix("%"))
    except ValueError:
        percent = -1
    if not 0 <= percent <= _MAX_PERCENT:
        raise Refused(
            f"The utilization {utilization!r} is not a number from 0 to 1000. Give a percentage such as 46.5."
        )
    if resets_at and resets_at > caller.now() + WINDOW_LENGTHS[key] + _CLOCK_SKEW:
        raise Refused(f"A {key} window cannot reset as late as {resets_at:%Y-%m-%d %H:%M} UTC. Check --resets-at.")
    reading = QuotaReadingRecorded(backend=known_backend(backend), window=key, utilization=percent, resets_at=resets_at)
    return caller.log.append(AppendRequest([reading], caller.by))[0].seq


def login_renewed(caller: Caller, backend: str) -> None:
    """Lift the parking that a refused login caused."""
    folds = StateTracker(caller.log)
    limits = folds.add(BackendAvailabilityState())
    control = folds.add(FleetControlState())
    folds.decide(lambda: update_parking(limits, control, backend, "ok", None, caller.now(), caller.zone), caller.by)


def budget_status(fleet: OpenInstance, backend: str = "claude") -> BudgetStatus:
    """Report a backend's quota. It reads the log and not a view, so that it says exactly what the gate would."""
    backend = known_backend(backend)
    settings = fleet.settings.budget
    now = fleet.now()
    folds = StateTracker(fleet.log)
    quota = folds.add(QuotaState())
    limits = folds.add(BackendAvailabilityState())
    readings = quota.current(backend, now)
    unreadable = limits.is_unreadable(backend, settings)
    paces = [gate.pace(reading, settings, now) for reading in readings]
    tiers = {tier: gate.judge(paces, tier, settings, unreadable=unreadable) for tier in gate.FACTORS}
    reason: str | None
    if unreadable:
        reason = "its usage cannot be read, so only critical and high work runs"
    elif backend in quota.readings:
        reason = None if readings else "its windows have reset since they were last read"
    else:
        reason = "it has never been read, so it is not gated"
    opening_times = {
        tier: max((gate.opens_at(reading, tier, settings) for reading in readings), default=now)
        for tier, verdict in tiers.items()
        if not verdict.allowed
    }
    return BudgetStatus(
        backend=backend,
        available=reason is None,
        reason=reason,
        mode=settings.mode,
        enabled=settings.enabled,
        enforcing=settings.enabled and settings.mode == "enforce",
        hard_cap_pct=settings.hard_cap_pct,
        drain_hours=settings.drain_hours,
        windows=paces,
        verdicts={gate.CRITICAL: gate.judge(paces, gate.CRITICAL, settings)}
        | {tier.removeprefix("2do:"): verdict for tier, verdict in tiers.items() if verdict.source == "2do"},
        tier_verdicts=tiers,
        hard_limits={name: parked.until for name in limits.parked if (parked := limits.parking(name, now))},
        opens_at={tier: time for tier, time in opening_times.items() if time > now},
    )
