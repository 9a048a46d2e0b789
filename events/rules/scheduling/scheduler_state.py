"""Everything that a decision to spend reads. An append demands the version of each of these states' streams."""

from datetime import datetime

from msgspec import Struct

from fleetlog.events.rules.budget.availability import Limits
from fleetlog.events.rules.budget.caps import Allowance, Capped, Spend, allowance
from fleetlog.events.rules.budget.quota import Quota
from fleetlog.events.rules.fleet.configuration import Setup
from fleetlog.events.rules.fleet.control import Control
from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.rules.tasks.transitions import Ending
from fleetlog.events.runs import Usage
from fleetlog.events.settings import Settings

_UNKNOWN = Usage()


class Situation(Struct, frozen=True):
    setup: Setup
    control: Control
    board: Board
    quota: Quota
    limits: Limits
    spend: Spend

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    def allowance(self, agent: str, task: Task | None, now: datetime) -> Allowance | Capped:
        family = self.board.workflows.family_of(task.spec) if task else None
        return allowance(self.spend, self.settings, agent, task, now, family)

    def ending(self, task: Task, agent: str, now: datetime, usage: Usage = _UNKNOWN) -> Ending:
        return Ending(task, agent, now, self.settings, self.control, usage)
