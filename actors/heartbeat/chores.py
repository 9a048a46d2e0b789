"""The git work that belongs to no run: approved pushes, and changes whose task was ended or settled by hand."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

import structlog

from fleetlog.actors.host.locks import LockWaitCancelled
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.changes.pushing import push_approved, pushing
from fleetlog.actors.operations.changes.settling import settle, unsettled
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.errors import Refused, StaleActorError
from fleetlog.events.event import Event
from fleetlog.events.rules.changes.pushes import PushesState
from fleetlog.events.rules.changes.review import still_due
from fleetlog.events.rules.tasks.board import Board

_SOON = timedelta(seconds=2)
_AFTER_A_FAILURE = timedelta(minutes=10)
_PUSHES = "pushes"


class GitChores:
    """The heartbeat's background work in git. Each chore is due for as long as the log says, so a crash loses none."""

    def __init__(self, instance: Instance, consumer: EventConsumer, board: Board) -> None:
        self._instance = instance
        self._consumer = consumer
        self._board = board
        self._pushes = consumer.folds.add(PushesState())
        self._running: set[str] = set()
        self._rests: dict[str, datetime] = {}

    def start_due(self) -> datetime | None:
        """Start each chore that is due, and return when to look again, if any is left."""
        now = self._consumer.now()
        due: dict[str, Callable[[], None]] = {
            change.branch: partial(settle, self._instance, self._consumer.log, change, self._append)
            for change in unsettled(self._board)
        }
        if self._pushes.approved and not self._consumer.control.held:
            due[_PUSHES] = self._push
        self._rests = {name: until for name, until in self._rests.items() if until > now}
        for name in sorted(due.keys() - self._running - self._rests.keys()):
            self._running.add(name)
            self._consumer.spawn(partial(self._do, name, due[name]))
        return min((self._rests.get(name, now + _SOON) for name in due), default=None)

    def _do(self, name: str, chore: Callable[[], None]) -> None:
        rest = timedelta(0)
        try:
            with suppress(StaleActorError):
                chore()
        except LockWaitCancelled:
            rest = _SOON
        except (Refused, OSError) as error:
            structlog.get_logger().warning("cannot finish a git chore", chore=name, problem=str(error))
            rest = _AFTER_A_FAILURE
        finally:
            with self._consumer.lock:
                self._running.discard(name)
                self._rests[name] = self._consumer.now() + rest

    def _append(self, events: Sequence[Event]) -> None:
        self._consumer.decide(lambda: still_due(self._board, events))

    def _push(self) -> None:
        with pushing(self._instance):
            push_approved(self._consumer.log, self._consumer.settings_state.settings, self._consumer.name)
