"""What the CalDAV server holds, and how far each of its items is level with its task."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events import twodo
from fleetlog.events.event import Record
from fleetlog.events.rules.tasks.board import BoardWithHistory, Task
from fleetlog.events.settings import Settings
from fleetlog.events.tasks import TEAM_LIST
from fleetlog.events.text import Text
from fleetlog.events.twodo import TWODO, ItemSeen, ItemWriting, Todo

_CONFLICTS_KEPT = 20


class SyncedItem(Struct, omit_defaults=True):
    """Each side is compared with its own past, so what is lost in translation never looks like an edit."""

    item: str
    uid: str = ""
    etag: str | None = None  # None until the item is known to exist
    task: str | None = None
    seen: Todo | None = None  # the item now
    taken: Todo | None = None  # the item when the board last took its changes
    shown: Todo | None = None  # the task, as far as the item shows it
    writing: ItemWriting | None = None
    problem: Text | None = None

    @property
    def has_news(self) -> bool:
        return self.seen is not None and self.seen != self.taken

    def see(self, event: ItemSeen) -> None:
        self.uid, self.etag = event.uid or self.uid, event.etag
        self.seen, self.problem = event.todo, event.problem
        self._settle()

    def succeed(self, old: "SyncedItem") -> None:
        self.task, self.taken, self.shown, self.writing = old.task, old.taken, old.shown, old.writing
        self._settle()

    def _settle(self) -> None:
        if not (seen := self.seen):
            return
        write, self.writing = self.writing, None
        if not (write and write.todo and write.reads_as):
            return
        # The write's end was never recorded, so only the item can tell what arrived.
        if self.taken and self.shown:
            arrived = set(differing(write.todo, self.shown)) - set(differing(write.reads_as, seen))
            self.taken, self.shown = mixed(self.taken, seen, arrived), mixed(self.shown, write.todo, arrived)
        else:
            self.taken, self.shown = write.reads_as, write.todo


class SyncConflict(Struct, frozen=True):
    seq: int
    time: datetime
    task: str
    fields: tuple[str, ...]


class CalDavMirror(Struct):
    links: dict[str, SyncedItem] = field(default_factory=dict)
    conflicts: list[SyncConflict] = field(default_factory=list)

    streams = (TWODO,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case ItemSeen(item=item):
                self.links.setdefault(item, SyncedItem(item)).see(event)
            case twodo.ItemTaken(item=item):
                link = self.links[item]
                link.task, link.taken, link.shown = event.task, link.seen, event.shown
            case twodo.ItemMoved(item=item, to=to):
                self.links[to].succeed(self.links.pop(item))
            case twodo.ItemDropped(item=item):
                del self.links[item]
            case ItemWriting(item=item):
                self.links.setdefault(item, SyncedItem(item, event.uid, task=event.task)).writing = event
            case twodo.ItemWritten(item=item, etag=etag) if write := (link := self.links[item]).writing:
                link.seen = link.taken = write.reads_as
                link.etag, link.shown, link.writing = etag, write.todo, None
            case twodo.ItemConflicted(task=task, fields=fields):
                self.conflicts = [*self.conflicts, SyncConflict(record.seq, record.time, task, fields)][
                    -_CONFLICTS_KEPT:
                ]


def synced_lists(settings: Settings) -> list[str]:
    named = (name.strip().lower() for name in settings.caldav.lists)
    return list(dict.fromkeys((*settings.agents, TEAM_LIST, *named)))


def is_plain(task: Task) -> bool:
    """No other task is shown to the phone, or steered from it."""
    return not (task.issue or task.spec.script or task.spec.role)


def task_of(board: BoardWithHistory, link: SyncedItem) -> Task | None:
    return board.tasks.get(link.task or "") or board.finished.get(link.task or "")


def todo_of(task: Task) -> Todo:
    spec = task.spec
    return Todo(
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


def differing(one: Todo, other: Todo) -> list[str]:
    return [name for name in Todo.__struct_fields__ if getattr(one, name) != getattr(other, name)]


def mixed(todo: Todo, source: Todo, fields: Iterable[str]) -> Todo:
    return replace(todo, **{name: getattr(source, name) for name in fields})
