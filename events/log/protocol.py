"""What a log can do, whether it is the file itself or the log actor that holds it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events.event import Event, Record
from fleetlog.events.text import Text

PAGE_EVENTS = 1000
ERASED = "[erased]"


class ConsumerPosition(Struct, frozen=True):
    """How far a consumer has read, and the epoch of the incarnation that read it."""

    consumer: str
    epoch: int
    position: int


class AppendRequest(Struct, frozen=True):
    """Events that are stored together or not at all."""

    events: Sequence[Event]
    by: str
    cause: int | None = None
    expect: dict[str, int] = field(default_factory=dict)  # the version of each stream that the decision read
    key: str | None = None  # a repeat stores nothing, and returns the first result
    progress: ConsumerPosition | None = None


class EventFilter(Struct, frozen=True):
    """A selection of events by range of seqs, stream, type or field."""

    after: int = 0
    until: int | None = None
    streams: Sequence[str] | None = None
    types: Sequence[str] | None = None
    limit: int = PAGE_EVENTS
    having: tuple[str, str] | None = None  # a field, such as `task`, and the name that it holds


class RecordPage(Struct, frozen=True):
    """One page of the records that a filter selects."""

    records: list[Record]
    through: int  # every selected event up to this seq is in the page
    more: bool


class EventLog(Protocol):
    """The operations that the log file and the log actor's client both offer."""

    def append(self, append: AppendRequest) -> list[Record]:
        """Store a request's events atomically, and return their records."""

    def read(self, selection: EventFilter) -> RecordPage:
        """Return the first page of the selected records."""

    def bodies(self, texts: Sequence[Text]) -> list[bytes | None]:
        """Return the bytes of each text, or None for one that was erased."""

    def begin(self, consumer: str) -> ConsumerPosition:
        """Open a new epoch for a consumer, and return its position."""

    def snapshot(self, name: str) -> bytes | None: ...

    def save_snapshot(self, name: str, body: bytes) -> None: ...


def pages(log: EventLog, selection: EventFilter) -> Iterator[RecordPage]:
    """Yield every page of the selected records."""
    while True:
        page = log.read(selection)
        yield page
        if not page.more:
            return
        selection = replace(selection, after=page.through)


def scan(log: EventLog, selection: EventFilter) -> Iterator[Record]:
    """Yield every selected record in order, reading a page at a time."""
    for page in pages(log, selection):
        yield from page.records


def record_at(log: EventLog, seq: int) -> Record | None:
    return next(iter(log.read(EventFilter(after=seq - 1, until=seq)).records), None)


def read_strings(log: EventLog, texts: Iterable[Text]) -> list[str]:
    """Return the content of each text, read in one call to the log."""
    return [ERASED if body is None else body.decode(errors="replace") for body in log.bodies(list(texts))]


def read_string(log: EventLog, text: Text) -> str:
    """Return the content of one text."""
    return read_strings(log, [text])[0]
