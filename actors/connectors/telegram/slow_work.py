"""Does what a command takes minutes for, such as testing a merge, beside the poll, and posts the result."""

from threading import Lock, Thread

import structlog

from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.actors.operations.chat.slash_context import SlowWork
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.telegram import MessageOrigin

_CUT_OFF = "The fleet is stopping, which may cut that off. If no result follows, ask for it again once the fleet is up."


class SlowWorkThreads:
    """The slow work that is under way. It ends with the connector's process, done or not."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._unwarned: dict[Thread, MessageOrigin] = {}

    def begin(self, asker: Caller, origin: MessageOrigin, work: SlowWork) -> None:
        def perform() -> None:
            try:
                _perform(asker, origin, work)
            finally:
                with self._lock:
                    self._unwarned.pop(thread, None)

        thread = Thread(target=perform, daemon=True)
        with self._lock:
            self._unwarned[thread] = origin
        thread.start()

    def stop_warnings(self) -> list[Event]:
        """Return a post for each person who still waits, and has not been told that the fleet is stopping."""
        with self._lock:
            origins, self._unwarned = self._unwarned.values(), {}
        return [post for origin in origins for post in post_to(origin, _CUT_OFF)]


def _perform(asker: Caller, origin: MessageOrigin, work: SlowWork) -> None:
    with open_caller(asker.instance) as opened:
        caller = opened.acting_for(asker.principal.person)
        try:
            said = work(caller)
        except (Refused, OSError) as refusal:
            said = str(refusal)
        except Exception as fault:  # noqa: BLE001 - the person waits for an answer
            structlog.get_logger().exception("a command failed")
            said = f"Fleetlog could not finish that ({type(fault).__name__}). Its log has the cause."
        caller.log.append(AppendRequest(post_to(origin, said, is_notice=True), caller.by))
