"""Everything that a decision to spend reads. An append demands the version of each of these states' streams."""

from datetime import datetime

from msgspec import Struct

from fleetlog.events.rules.budget.availability import BackendAvailabilityState
from fleetlog.events.rules.budget.caps import RunSpender, caps_on
from fleetlog.events.rules.budget.ledger import SpendingCap, SpendLedger
from fleetlog.events.rules.budget.quota import QuotaState
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import TaskTransitionBuilder
from fleetlog.events.runs import Usage
from fleetlog.events.settings import Settings

_UNKNOWN = Usage()


class SchedulerState(Struct, frozen=True):
    """The folded states that scheduling decisions read, in one bundle."""

    settings_state: SettingsState
    control: FleetControlState
    board: Board
    quota: QuotaState
    availability: BackendAvailabilityState
    spend: SpendLedger

    @property
    def settings(self) -> Settings:
        return self.settings_state.settings

    def caps_on(self, spender: RunSpender, now: datetime) -> list[SpendingCap]:
        return caps_on(spender, self.spend, self.board, self.settings, now)

    def reached_cap(self, spender: RunSpender, now: datetime) -> SpendingCap | None:
        return next((cap for cap in self.caps_on(spender, now) if cap.is_reached), None)

    def transition(self, task: Task, agent: str, now: datetime, usage: Usage = _UNKNOWN) -> TaskTransitionBuilder:
        """Return the transitions by which this agent's attempt at a task can end."""
        return TaskTransitionBuilder(task, agent, now, self.settings, self.control, usage)
