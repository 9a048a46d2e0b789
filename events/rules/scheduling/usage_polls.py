"""What a poll of the usage endpoint adds to the log: only what is news."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from fleetlog.events.budget import ReadingRecorded, UsageUnreadable
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.quota import QuotaReading
from fleetlog.events.rules.fleet.control import alert, clear
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.text import Text

POLLED = "claude"
_SUBJECT = f"usage/{POLLED}"
_SAME_RESET = timedelta(minutes=1)


def polled(scheduler: SchedulerState, readings: Sequence[ReadingRecorded]) -> list[Event]:
    known = {} if POLLED in scheduler.limits.unreadable else scheduler.quota.readings.get(POLLED, {})
    news = [reading for reading in readings if not _same(known.get(reading.window), reading)]
    return [*news, *clear(scheduler.control, _SUBJECT)]


def unreadable(scheduler: SchedulerState, problem: str, now: datetime) -> list[Event]:
    first = [] if POLLED in scheduler.limits.unreadable else [UsageUnreadable(backend=POLLED, error=Text.of(problem))]
    text = f"{POLLED}'s usage cannot be read: {problem}. Only starred and high tasks run until it can. Check its login."
    return [*first, *alert(scheduler.control, _SUBJECT, text, now, now + timedelta(hours=1))]


def _same(old: QuotaReading | None, new: ReadingRecorded) -> bool:
    if old is None or old.utilization != new.utilization:
        return False
    return (
        abs(old.resets_at - new.resets_at) < _SAME_RESET
        if old.resets_at and new.resets_at
        else old.resets_at == new.resets_at
    )
