"""Folds the states that decisions about work and money read."""

from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.budget.availability import Limits
from fleetlog.events.rules.budget.caps import Spend
from fleetlog.events.rules.budget.quota import Quota
from fleetlog.events.rules.fleet.configuration import Setup
from fleetlog.events.rules.fleet.control import Control
from fleetlog.events.rules.scheduling.scheduler_state import Situation
from fleetlog.events.rules.tasks.board import Board


def situation_of(folds: Folds, board: Board | None = None) -> Situation:
    add = folds.add
    return Situation(add(Setup()), add(Control()), add(board or Board()), add(Quota()), add(Limits()), add(Spend()))
