"""Folds the states that decisions about work and money read."""

from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.board import Board
from fleetlog.events.rules.caps import Spend
from fleetlog.events.rules.control import Control
from fleetlog.events.rules.limits import Limits
from fleetlog.events.rules.quota import Quota
from fleetlog.events.rules.setup import Setup
from fleetlog.events.rules.situation import Situation


def situation_of(folds: Folds, board: Board | None = None) -> Situation:
    add = folds.add
    return Situation(add(Setup()), add(Control()), add(board or Board()), add(Quota()), add(Limits()), add(Spend()))
