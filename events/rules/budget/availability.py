"""Backends that cannot be used or measured for now, and the gate's latest verdict on each tier."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from fleetlog.events import budget
from fleetlog.events.budget import BUDGET, BackendParked, BackendUnparked, BudgetVerdictRecorded
from fleetlog.events.event import Event, Record
from fleetlog.events.rules.fleet.control import FleetControlState, clear_alerts, raise_alert
from fleetlog.events.runs import Outcome
from fleetlog.events.settings import BudgetSettings

# The outcomes that are the backend's fault and not the work's, and how long it is parked unless it names a reset.
PARKING_TIMES: dict[Outcome, timedelta] = {
    "quota": timedelta(minutes=30),
    "login": timedelta(minutes=30),
    "overload": timedelta(minutes=5),
}
_LONGEST_PARKING = timedelta(days=8)


class BackendAvailabilityState(Struct):
    """The parked backends, those whose usage cannot be read, and the latest verdict on each tier."""

    parked: dict[str, BackendParked] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)
    verdicts: dict[str, BudgetVerdictRecorded] = field(default_factory=dict)

    streams = (BUDGET,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case BackendParked():
                self.parked[event.backend] = event
            case BackendUnparked():
                self.parked.pop(event.backend, None)
            case budget.UsagePollFailed():
                self.unreadable.add(event.backend)
            case budget.QuotaReadingRecorded():
                self.unreadable.discard(event.backend)
            case BudgetVerdictRecorded():
                self.verdicts[verdict_key(event)] = event

    def is_unreadable(self, backend: str, settings: BudgetSettings) -> bool:
        """Return whether a backend's usage is polled and the last poll failed."""
        return settings.poll is not None and backend in self.unreadable

    def parking(self, backend: str, now: datetime) -> BackendParked | None:
        """Return the event that parks a backend now, if there is one."""
        return parked if (parked := self.parked.get(backend)) and now < parked.until else None


def verdict_key(verdict: BudgetVerdictRecorded) -> str:
    return f"{verdict.backend} {verdict.tier}"


def update_parking(
    availability: BackendAvailabilityState,
    control: FleetControlState,
    backend: str,
    outcome: Outcome,
    retry_at: datetime | None,
    now: datetime,
    zone: ZoneInfo,
) -> list[Event]:
    """Park or unpark a backend according to a run's outcome.

    However many runs meet one limit, the backend is parked once and one alert is raised.
    """
    if outcome == "ok":
        # A run that began before a quota was spent can still end well, so only the reset lifts that parking.
        parked = availability.parking(backend, now)
        if parked and parked.outcome == "quota":
            return []
        lifted = [BackendUnparked(backend=backend)] if parked else []
        return [*lifted, *clear_alerts(control, *(f"{kind}/{backend}" for kind in PARKING_TIMES))]
    if outcome not in PARKING_TIMES:
        return []
    until = min(retry_at, now + _LONGEST_PARKING) if retry_at and retry_at > now else now + PARKING_TIMES[outcome]
    if (parked := availability.parking(backend, now)) and (not retry_at or until <= parked.until):
        return []
    reset = f"{until.astimezone(zone):%a %H:%M}"
    fix = "Check its key in .env" if backend.startswith("api:") else "Log in again"
    text = {
        "quota": f"{backend} is at its usage limit until {reset}. Its tasks take a fallback, or wait.",
        "login": f"{backend} refuses its login. {fix}, then chat with one of its agents or wait 30 minutes.",
        "overload": f"{backend} is overloaded or down. Its background work is tried again every 5 minutes.",
    }[outcome]
    ends = until if outcome == "quota" and retry_at else None
    return [
        BackendParked(backend=backend, until=until, outcome=outcome),
        *raise_alert(control, f"{outcome}/{backend}", text, now, ends),
    ]
