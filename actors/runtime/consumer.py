"""The loop that every actor is: read after my position, decide, append. It knows nothing of Ray."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from threading import RLock, Thread
from typing import Protocol

import structlog

from fleetlog.events.control import EventSetAside
from fleetlog.events.errors import ActorReplaced
from fleetlog.events.event import Event, Record
from fleetlog.events.log.file import Clock, utc_now
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import AppendRequest, ConsumerPosition, EventFilter, Log, RecordPage
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import ControlState
from fleetlog.events.text import Text

LONGEST_WAIT = timedelta(minutes=1)
_TRIES = 3

# Does what the folded states call for. Returns how long it can wait for the next event, or None when it has finished.
Act = Callable[[], timedelta | None]
# Starts work that goes on beside the loop.
Spawn = Callable[[Callable[[], None]], None]


def in_thread(work: Callable[[], None]) -> None:
    Thread(target=work, daemon=True).start()


class LiveLog(Log, Protocol):
    def wait(self, selection: EventFilter, timeout_s: float) -> RecordPage: ...


class Consumer:
    """One life of one actor. Once another begins under the same name, this one's appends raise `ActorReplaced`."""

    def __init__(self, name: str, log: LiveLog, clock: Clock = utc_now, spawn: Spawn = in_thread) -> None:
        self.name = name
        self.log = log
        self.now = clock
        self.spawn = spawn
        self._began = log.begin(name)
        # Work that goes on beside the loop takes this to read the states or decide.
        self.lock = RLock()
        self.folds = Folds(log)
        self.setup = self.folds.add(SettingsState())
        self.control = self.folds.add(ControlState())
        self._stop_seen = datetime.max.replace(tzinfo=UTC)

    @property
    def stopping_since(self) -> datetime | None:
        """By this actor's clock. The log's time never goes back, so it is ahead of a clock that was put back."""
        if since := self.control.stopping_since:
            self._stop_seen = min(self._stop_seen, self.now())
            return min(since, self._stop_seen)
        return None

    def run(self, act: Act) -> None:
        while (patience := self.step(act)) is not None:
            with self.lock:
                unseen = self.folds.unseen()
            page = self.log.wait(unseen, max(min(patience, LONGEST_WAIT).total_seconds(), 0))
            with self.lock:
                self.folds.take(page)

    def step(self, act: Act) -> timedelta | None:
        """Act until acting changes nothing, since the actor's own events may call for more."""
        with self.lock:
            while True:
                while self.folds.skipped:
                    self.set_aside(*self.folds.skipped.popitem())
                before = self.folds.position
                patience = act()
                if patience is None or self.folds.position == before:
                    return patience

    def decide(self, rule: Callable[[], Sequence[Event]], cause: int | None = None) -> list[Record]:
        with self.lock:
            return self.folds.decide(rule, self.name, cause, progress=self._progress())

    def request(self, events: Sequence[Event], cause: int | None) -> AppendRequest:
        """Build the append of a decision that was made on this actor's states, under its lock."""
        return self.folds.request(events, self.name, cause, progress=self._progress())

    def decide_on(self, folds: Folds, rule: Callable[[], Sequence[Event]], cause: int | None) -> list[Record]:
        """On states that work beside the loop keeps for itself."""
        return folds.decide(rule, self.name, cause, progress=self._progress())

    def append(self, events: Sequence[Event], cause: int | None = None, key: str | None = None) -> list[Record]:
        """For facts that depend on no state, such as a run's steps."""
        return self.log.append(AppendRequest(events, self.name, cause, key=key, progress=self._progress()))

    def record(self, events: Sequence[Event], cause: int | None = None, key: str | None = None) -> None:
        """As `append`, for facts that the actor's own states must show before it goes on."""
        self.append(events, cause, key)
        with self.lock:
            self.folds.catch_up()

    def handle(self, seq: int, work: Callable[[], None], give_up: Callable[[str], Sequence[Event]]) -> None:
        """Do the work that an event calls for. If that keeps raising, set the event aside and close it as told."""
        for _ in range(_TRIES):
            try:
                return work()
            except ActorReplaced:
                raise
            except Exception as error:  # noqa: BLE001 - one event must never block those after it
                structlog.get_logger().exception("failed on an event", seq=seq)
                problem = repr(error)
        self.set_aside(seq, problem)
        self.decide(lambda: give_up(problem), seq)
        return None

    def set_aside(self, seq: int, error: str) -> None:
        event = EventSetAside(consumer=self.name, seq=seq, error=Text.of(error))
        self.append([event], seq, key=f"set-aside/{self.name}/{seq}")

    def _progress(self) -> ConsumerPosition:
        return ConsumerPosition(self.name, self._began.epoch, self.folds.position)
