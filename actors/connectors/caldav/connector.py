"""The CalDAV connector's loop: a round of syncing when the board has changed, and one at each poll."""

from datetime import timedelta

import structlog

from fleetlog.actors.connectors.caldav.api import PASSWORD, CalDavClient
from fleetlog.actors.connectors.caldav.sync import CalDavSync
from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.connectors.shared.pauses import IDLE_PAUSE, PAUSE_AFTER_REFUSAL, STALLED_AFTER
from fleetlog.actors.host.service_errors import ServiceCredentialsError
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.runtime.backoff import doubling_pause_s
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.caldav import TWODO, CalDavTaskFields
from fleetlog.events.errors import Refused
from fleetlog.events.rules.caldav.mirror import synced_lists

_LONGEST_PAUSE_S = 1024
_PROBLEMS_SHOWN = 5


class CalDavConnector:
    """Syncs the board with the CalDAV server. A change of the password or the settings is tried at once."""

    def __init__(self, caller: Caller, consumer: EventConsumer) -> None:
        self._caller = caller
        self._consumer = consumer
        self._access: object = None
        self._server: CalDavClient | None = None
        self._sync: CalDavSync | None = None
        self._poll_at = caller.now()
        self._health = ConnectorHealthReporter(caller, TWODO)
        self._failures = 0
        self._stuck: set[tuple[str, CalDavTaskFields | None]] = set()  # writes that failed, and wait for the next poll

    def act(self) -> timedelta | None:
        caller = self._caller
        settings = caller.settings
        if self._consumer.control.stopping_since or not settings.caldav.url:
            self._disconnect()
            self._health.forget()
            return None
        access = (settings.caldav, synced_lists(settings), caller.recorder.secret(PASSWORD))
        if self._access != access:
            self._disconnect()
            self._access = access
            self._poll_at = caller.now()
            self._failures = 0
        if caller.now() >= self._poll_at or (not self._failures and self._unsent() - self._stuck):
            self._sync_once()
            return timedelta(0)  # the board may have changed during the round
        return min(IDLE_PAUSE, self._poll_at - caller.now())

    def _unsent(self) -> set[tuple[str, CalDavTaskFields | None]]:
        return {(write.task, write.todo) for write in self._sync.unsent()} if self._sync else set()

    def _sync_once(self) -> None:
        """Run one round, connecting first if need be, then schedule the next poll and report the health."""
        caller = self._caller
        wait = timedelta() + caller.settings.caldav.poll
        try:
            if not self._sync:
                self._server = CalDavClient(caller)
                self._sync = CalDavSync(caller, self._consumer, self._server)
            attempted = self._unsent()
            problems = self._sync.sync_once()
            self._failures = 0
            self._health.mark_polled()
            self._stuck = attempted & self._unsent()
        except Refused as failure:
            self._disconnect()
            self._failures += 1
            problems = [str(failure)]
            backoff = timedelta(seconds=doubling_pause_s(self._failures, first_s=2, longest_s=_LONGEST_PAUSE_S))
            wait = PAUSE_AFTER_REFUSAL if isinstance(failure, ServiceCredentialsError) else min(backoff, wait)
            structlog.get_logger().warning("cannot sync with CalDAV", problem=caller.log.masker.mask(str(failure)))
        self._poll_at = caller.now() + wait
        if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
            problems = [*problems[:_PROBLEMS_SHOWN], f"There are {more} more."]
        self._health.report(" ".join(problems) or None, stalls_at=self._poll_at + STALLED_AFTER)

    def _disconnect(self) -> None:
        if self._server:
            self._server.close()
        self._server = self._sync = None
