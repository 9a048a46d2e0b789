"""What a poll of the usage endpoint adds to the log: only what has changed."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from fleetlog.events.budget import QuotaReadingRecorded, UsagePollFailed
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.quota import QuotaReading
from fleetlog.events.rules.fleet.control import clear_alerts, raise_alert
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.text import Text

POLLED = "claude"
_SUBJECT = f"usage/{POLLED}"
_SAME_RESET = timedelta(minutes=1)


def record_poll(scheduler: SchedulerState, readings: Sequence[QuotaReadingRecorded]) -> list[Event]:
    """Record the readings that changed, and clear the alert on unreadable usage."""
    known = {} if POLLED in scheduler.availability.unreadable else scheduler.quota.readings.get(POLLED, {})
    news = [reading for reading in readings if not _same(known.get(reading.window), reading)]
    return [*news, *clear_alerts(scheduler.control, _SUBJECT)]


def record_failed_poll(scheduler: SchedulerState, problem: str, now: datetime) -> list[Event]:
    """Record a failed poll, unless the last one failed too, and raise an alert."""
    first = (
        [] if POLLED in scheduler.availability.unreadable else [UsagePollFailed(backend=POLLED, error=Text.of(problem))]
    )
    text = f"{POLLED}'s usage cannot be read: {problem}. Only starred and high tasks run until it can. Check its login."
    return [*first, *raise_alert(scheduler.control, _SUBJECT, text, now, now + timedelta(hours=1))]


def _same(old: QuotaReading | None, new: QuotaReadingRecorded) -> bool:
    if old is None or old.utilization != new.utilization:
        return False
    if old.resets_at and new.resets_at:
        return abs(old.resets_at - new.resets_at) < _SAME_RESET
    return old.resets_at == new.resets_at
