"""What the CalDAV server holds, and how far each of its items is in sync with its task."""

from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events import caldav
from fleetlog.events.caldav import TWODO, CalDavItemSeen, CalDavTaskFields, CalDavWriteBegun
from fleetlog.events.event import Record
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import Settings
from fleetlog.events.tasks import TEAM_LIST
from fleetlog.events.text import Text

_CONFLICTS_KEPT = 20

# Looks up a task that is not on the board: as it was when it was finished, or None if it was removed.
FinishedTaskLookup = Callable[[str], Task | None]


class SyncedCalDavItem(Struct, omit_defaults=True):
    """The sync state of one item and its task.

    Each side is compared with its own past, so what iCalendar cannot hold never looks like an edit.
    """

    item: str
    uid: str = ""
    etag: str | None = None  # None until the item is known to exist
    task: str | None = None
    seen: CalDavTaskFields | None = None  # the item now
    taken: CalDavTaskFields | None = None  # the item when the board last took its changes
    shown: CalDavTaskFields | None = None  # the task, as far as the item shows it
    writing: CalDavWriteBegun | None = None
    problem: Text | None = None
    damaged: bool = False

    @property
    def has_unmerged_changes(self) -> bool:
        """Return whether the item has changes that the board has not merged."""
        return self.seen is not None and self.seen != self.taken

    def see(self, event: CalDavItemSeen) -> None:
        """Update the item from what the server now holds."""
        self.uid = event.uid or self.uid
        self.etag = event.etag
        self.seen, self.problem = event.todo, event.problem
        self.damaged = event.damaged
        self._reconcile_write()

    def take_over_from(self, old: "SyncedCalDavItem") -> None:
        """Take over the task and the sync state of the item that moved to this address."""
        self.task, self.taken, self.shown, self.writing = old.task, old.taken, old.shown, old.writing
        self._reconcile_write()

    def _reconcile_write(self) -> None:
        """Work out from the item how much of an unconfirmed write arrived."""
        if not (seen := self.seen):
            return
        write = self.writing
        self.writing = None
        if not (write and write.todo and write.reads_as):
            return
        # The write's end was never recorded, so only the item can tell what arrived.
        if self.taken and self.shown:
            arrived = set(differing_fields(write.todo, self.shown)) - set(differing_fields(write.reads_as, seen))
            self.taken = with_fields_from(self.taken, seen, arrived)
            self.shown = with_fields_from(self.shown, write.todo, arrived)
        else:
            self.taken, self.shown = write.reads_as, write.todo


class CalDavConflictSummary(Struct, frozen=True):
    """A summary of one past conflict."""

    seq: int
    time: datetime
    task: str
    fields: tuple[str, ...]


class CalDavSyncState(Struct):
    """The sync state of every item on the server, by address, and the latest conflicts."""

    links: dict[str, SyncedCalDavItem] = field(default_factory=dict)
    conflicts: list[CalDavConflictSummary] = field(default_factory=list)

    streams = (TWODO,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case CalDavItemSeen(item=item):
                self.links.setdefault(item, SyncedCalDavItem(item)).see(event)
            case caldav.CalDavItemMerged(item=item):
                synced = self.links[item]
                synced.task = event.task
                synced.taken = synced.seen
                synced.shown = event.shown
            case caldav.CalDavItemMoved(item=item, to=to):
                self.links[to].take_over_from(self.links.pop(item))
            case caldav.CalDavItemDropped(item=item):
                del self.links[item]
            case CalDavWriteBegun(item=item):
                self.links.setdefault(item, SyncedCalDavItem(item, event.uid, task=event.task)).writing = event
            case caldav.CalDavItemWritten(item=item, etag=etag):
                synced = self.links[item]
                if write := synced.writing:
                    synced.seen = synced.taken = write.reads_as
                    synced.etag = etag
                    synced.shown = write.todo
                    synced.writing = None
            case caldav.CalDavItemConflicted(task=task, fields=fields):
                conflict = CalDavConflictSummary(record.seq, record.time, task, fields)
                self.conflicts = [*self.conflicts, conflict][-_CONFLICTS_KEPT:]


def synced_lists(settings: Settings) -> list[str]:
    """Return the lists that are synced: each agent's, the team's, and those in the settings."""
    named = (name.strip().lower() for name in settings.caldav.lists)
    return list(dict.fromkeys((*settings.agents, TEAM_LIST, *named)))


def is_synced_task(task: Task) -> bool:
    """Return whether a task is synced with the phone, which no issue, script or workflow's task is."""
    return not (task.issue or task.spec.script or task.spec.role or task.spec.reminder)


def task_of(board: Board, finished: FinishedTaskLookup, synced: SyncedCalDavItem) -> Task | None:
    """Return an item's task, open or done."""
    return (board.tasks.get(synced.task) or finished(synced.task)) if synced.task else None


def todo_of(task: Task) -> CalDavTaskFields:
    """Return the synced fields of a task."""
    spec = task.spec
    return CalDavTaskFields(
        list=spec.list,
        title=spec.title,
        notes=spec.notes,
        priority=spec.priority,
        starred=spec.starred,
        due=task.due.replace(microsecond=0) if task.due else None,
        repeat=spec.repeat,
        from_completion=spec.from_completion,
        tags=tuple(sorted(spec.tags)),
        done=task.done is not None,
    )


def differing_fields(one: CalDavTaskFields, other: CalDavTaskFields) -> list[str]:
    """Return the names of the fields in which two todos differ."""
    return [name for name in CalDavTaskFields.__struct_fields__ if getattr(one, name) != getattr(other, name)]


def with_fields_from(todo: CalDavTaskFields, source: CalDavTaskFields, fields: Iterable[str]) -> CalDavTaskFields:
    """Return `todo` with the named fields taken from `source`."""
    return replace(todo, **{name: getattr(source, name) for name in fields})
