"""Budget events: quota readings, parked backends, gate verdicts, and what runs reserve and spend."""

from datetime import datetime, timedelta
from typing import Literal

from fleetlog.events.event import Event
from fleetlog.events.runs import Outcome, Usage
from fleetlog.events.text import Text

BUDGET = "budget"

Window = Literal["five_hour", "seven_day"]
WINDOW_LENGTHS: dict[Window, timedelta] = {"five_hour": timedelta(hours=5), "seven_day": timedelta(days=7)}


class BudgetEvent(Event, frozen=True):
    """The base of events in the budget stream."""

    @property
    def stream(self) -> str:
        return BUDGET


class QuotaReadingRecorded(BudgetEvent, frozen=True, kw_only=True, tag="budget.reading"):
    """A measurement of how much of one quota window a backend has used."""

    backend: str
    window: Window
    utilization: float  # percent of the window's quota
    resets_at: datetime | None


class BackendParked(BudgetEvent, frozen=True, kw_only=True, tag="budget.parked"):
    """A pause in a backend's background work, because a run met a hard limit there."""

    backend: str
    until: datetime
    outcome: Outcome


class BackendUnparked(BudgetEvent, frozen=True, kw_only=True, tag="budget.unparked"):
    """The early end of a backend's parking, because a run succeeded on it."""

    backend: str


class UsagePollFailed(BudgetEvent, frozen=True, kw_only=True, tag="budget.unreadable"):
    """A failed poll of a backend's usage. The usage counts as unreadable until that backend's next reading."""

    backend: str
    error: Text


class BudgetVerdictRecorded(BudgetEvent, frozen=True, kw_only=True, tag="budget.verdict"):
    """The budget gate's verdict on one tier, with the figures behind it.

    It is recorded with each claim, and otherwise only when it changes.
    """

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


class RunBudgetReserved(BudgetEvent, frozen=True, kw_only=True, tag="budget.reserved"):
    """The most that a run may spend, which is held against the caps until the run is settled."""

    run: str
    agent: str
    usd: float | None
    tokens: int | None
    family: str | None = None  # for a subagent's run, the id of the root run whose allowance it shares


class RunCostSettled(BudgetEvent, frozen=True, kw_only=True, tag="budget.settled"):
    """What a finished run really spent, which replaces its reservation."""

    run: str
    agent: str
    usage: Usage
    task: str | None = None
