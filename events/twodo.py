"""The sync with a CalDAV server. An item is one task there, and goes by its address."""

from datetime import datetime

from msgspec import Struct

from fleetlog.events.event import Event
from fleetlog.events.tasks import Priority
from fleetlog.events.text import Text

TWODO = "twodo"


class Todo(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a task and an item have in common."""

    list: str
    title: Text
    notes: Text | None = None
    priority: Priority = "unset"
    starred: bool = False
    due: datetime | None = None
    repeat: str | None = None
    from_completion: bool = False
    tags: tuple[str, ...] = ()  # sorted
    done: bool = False


class CalDavEvent(Event, frozen=True):
    item: str

    @property
    def stream(self) -> str:
        return TWODO


class ItemSeen(CalDavEvent, frozen=True, kw_only=True, tag="twodo.seen"):
    """It is new or has changed. With neither a todo nor a problem it is no task, but an appointment or the like."""

    etag: str
    uid: str = ""
    todo: Todo | None = None
    problem: Text | None = None


class ItemTaken(CalDavEvent, frozen=True, kw_only=True, tag="twodo.taken"):
    """Commits with whatever the item's changes do to the board."""

    task: str | None = None
    shown: Todo | None = None


class ItemMoved(CalDavEvent, frozen=True, kw_only=True, tag="twodo.moved"):
    to: str


class ItemDropped(CalDavEvent, frozen=True, kw_only=True, tag="twodo.dropped"):
    pass


class ItemWriting(CalDavEvent, frozen=True, kw_only=True, tag="twodo.writing"):
    """Comes before the request, so that after a crash the write is not taken for an edit on the phone."""

    task: str
    uid: str
    todo: Todo | None = None  # None deletes the item
    reads_as: Todo | None = None  # iCalendar cannot say all that a task can


class ItemWritten(CalDavEvent, frozen=True, kw_only=True, tag="twodo.written"):
    etag: str


class ItemConflicted(CalDavEvent, frozen=True, kw_only=True, tag="twodo.conflict"):
    """Both sides as they stood. One that is None had deleted the task."""

    task: str
    fields: tuple[str, ...]
    board: Todo | None = None
    phone: Todo | None = None
