"""What is known of each backend's quota."""

from datetime import datetime, timedelta
from typing import Literal

from fleetlog.events.event import Event
from fleetlog.events.runs import Outcome, Usage
from fleetlog.events.text import Text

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


class BackendParked(BudgetEvent, frozen=True, kw_only=True, tag="budget.parked"):
    """A run met a hard limit, so no background work goes to this backend for a while."""

    backend: str
    until: datetime
    outcome: Outcome


class BackendUnparked(BudgetEvent, frozen=True, kw_only=True, tag="budget.unparked"):
    """A run got through before the time was up."""

    backend: str


class UsageUnreadable(BudgetEvent, frozen=True, kw_only=True, tag="budget.unreadable"):
    """The poll of a backend's usage failed. This holds until that backend's next reading."""

    backend: str
    error: Text


class VerdictRecorded(BudgetEvent, frozen=True, kw_only=True, tag="budget.verdict"):
    """What the gate said of one tier, and from what. Recorded with each claim, and else only when it changes."""

    backend: str
    tier: str  # "critical", or a source and a priority such as "2do:low"
    allowed: bool
    enforced: bool  # false in shadow mode, where blocked work runs all the same
    reason: str
    window: Window | None = None
    utilization: float | None = None
    pace_target: float | None = None
    ceiling: float | None = None
    resets_at: datetime | None = None


class RunReserved(BudgetEvent, frozen=True, kw_only=True, tag="budget.reserved"):
    """The most that a run may spend, which is held against the caps until the run is settled."""

    run: str
    agent: str
    usd: float | None
    tokens: int | None
    family: str | None = None  # of a subagent's run


class RunSettled(BudgetEvent, frozen=True, kw_only=True, tag="budget.settled"):
    run: str
    agent: str
    usage: Usage
    task: str | None = None
