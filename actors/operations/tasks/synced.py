"""The finished tasks whose items a CalDAV server still holds."""

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.history import tasks_named
from fleetlog.events.rules.caldav.mirror import CalDavSyncState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task


class FinishedSyncedTasks:
    """Looks such tasks up in the views, all in one query, and again only once another is finished or removed."""

    def __init__(self, fleet: OpenInstance, board: Board, mirror: CalDavSyncState) -> None:
        self._fleet = fleet
        self._board = board
        self._mirror = mirror
        self._known: dict[str, Task | None] = {}
        self._known_as_of: object = None

    def get(self, name: str) -> Task | None:
        """Return a task that is not on the board as it was when it was finished, or None if it was removed."""
        board = self._board
        latest = (board.lately[-1:], board.removed[-1:])
        if name not in self._known or latest != self._known_as_of:
            names = {name, *(synced.task for synced in self._mirror.links.values() if synced.task)} - board.tasks.keys()
            self._known = {**dict.fromkeys(names), **tasks_named(self._fleet, board, names).tasks}
            self._known_as_of = latest
        return self._known[name]
