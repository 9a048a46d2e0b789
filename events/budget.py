"""What is known of each backend's quota."""

from datetime import datetime, timedelta
from typing import Literal

from fleetlog.events.event import Event

BUDGET = "budget"

Window = Literal["five_hour", "seven_day"]
WINDOW_LENGTHS: dict[Window, timedelta] = {"five_hour": timedelta(hours=5), "seven_day": timedelta(days=7)}


class BudgetEvent(Event, frozen=True):
    @property
    def stream(self) -> str:
        return BUDGET


class ReadingRecorded(BudgetEvent, frozen=True, kw_only=True, tag="budget.reading"):
    backend: str
    window: Window
    utilization: float  # percent of the window's quota
    resets_at: datetime | None
