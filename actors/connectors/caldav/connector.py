"""The connector's loop: a round when the board has changed, and one at each poll."""

from datetime import datetime, timedelta

import structlog

from fleetlog.actors.connectors.caldav.api import PASSWORD, CalDavClient, Denied
from fleetlog.actors.connectors.caldav.sync import CalDavSync
from fleetlog.actors.instance.health import ConnectorHealth, forget_health, write_health
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.events.errors import Refused
from fleetlog.events.rules.caldav.mirror import synced_lists
from fleetlog.events.twodo import TWODO, Todo

_IDLE = timedelta(seconds=2)  # a new password in .env is no event
# Servers lock an account that keeps failing to log in. A change of the password or the settings is tried at once.
_AFTER_A_REFUSAL = timedelta(minutes=15)
_STALLED = timedelta(minutes=5)
_PROBLEMS_SHOWN = 5


class Connector:
    def __init__(self, caller: Caller, consumer: Consumer) -> None:
        self._caller = caller
        self._consumer = consumer
        self._access: object = None
        self._server: CalDavClient | None = None
        self._sync: CalDavSync | None = None
        self._poll_at = caller.now()
        self._last_poll: datetime | None = None
        self._failures = 0
        self._stuck: set[tuple[str, Todo | None]] = set()  # writes that wait for the next poll

    def act(self) -> timedelta | None:
        caller, settings = self._caller, self._caller.settings
        if self._consumer.control.stopping_since or not settings.caldav.url:
            self._disconnect()
            forget_health(caller.instance, TWODO)
            return None
        if self._access != (access := (settings.caldav, synced_lists(settings), caller.recorder.secret(PASSWORD))):
            self._disconnect()
            self._access, self._poll_at, self._failures = access, caller.now(), 0
        if caller.now() >= self._poll_at or (not self._failures and self._unsent() - self._stuck):
            self._attend()
            return timedelta(0)  # the board may have changed during the round
        return min(_IDLE, self._poll_at - caller.now())

    def _unsent(self) -> set[tuple[str, Todo | None]]:
        return {(write.task, write.todo) for write in self._sync.unsent()} if self._sync else set()

    def _attend(self) -> None:
        caller, wait = self._caller, timedelta() + self._caller.settings.caldav.poll
        try:
            if not self._sync:
                self._server = CalDavClient(caller)
                self._sync = CalDavSync(caller, self._consumer, self._server)
            asked = self._unsent()
            problems = self._sync.round()
            self._failures, self._last_poll, self._stuck = 0, caller.now(), asked & self._unsent()
        except Refused as failure:
            self._disconnect()
            self._failures, problems = self._failures + 1, [str(failure)]
            growing = timedelta(seconds=2 ** min(self._failures, 10))
            wait = _AFTER_A_REFUSAL if isinstance(failure, Denied) else min(growing, wait)
            structlog.get_logger().warning("cannot sync with CalDAV", problem=caller.log.masker.mask(str(failure)))
        self._poll_at = caller.now() + wait
        if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
            problems = [*problems[:_PROBLEMS_SHOWN], f"There are {more} more."]
        problem = caller.log.masker.mask(" ".join(problems)) or None
        health = ConnectorHealth(
            name=TWODO, last_poll=self._last_poll, stalls_at=self._poll_at + _STALLED, problem=problem
        )
        write_health(caller.instance, health)

    def _disconnect(self) -> None:
        if self._server:
            self._server.close()
        self._server = self._sync = None
