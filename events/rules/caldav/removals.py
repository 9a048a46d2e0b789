"""Items that are no longer where they were: moved, deleted, or lost with their list."""

from collections import Counter
from collections.abc import Collection, Mapping

from fleetlog.events.event import Event
from fleetlog.events.rules.caldav.mirror import CalDavMirror, SyncedItem, is_plain, todo_of
from fleetlog.events.rules.fleet.control import ControlState, clear
from fleetlog.events.rules.tasks import editing
from fleetlog.events.rules.tasks.board import BoardWithHistory
from fleetlog.events.rules.tasks.transitions import parked_subject
from fleetlog.events.twodo import ItemConflicted, ItemDropped, ItemMoved

# A list that loses this many open tasks at once, and keeps nothing, was more likely reset than tidied.
WIPED = 5
# The etag of each item, by the address of its collection.
Listing = Mapping[str, Mapping[str, str]]


def collection_of(item: str) -> str:
    return item.rpartition("/")[0] + "/"


def missing(mirror: CalDavMirror, listing: Listing) -> list[SyncedItem]:
    return [link for link in mirror.links.values() if link.item not in listing.get(collection_of(link.item), ())]


def moves(mirror: CalDavMirror, listing: Listing) -> list[Event]:
    gone = {link.item: link for link in missing(mirror, listing)}
    arrivals = [link for link in mirror.links.values() if not (link.task or link.taken or link.item in gone)]
    events = list[Event]()
    for same in (_same_uid, _same_words):
        for old in [link for link in gone.values() if link.task]:
            if new := next((link for link in arrivals if same(old, link)), None):
                arrivals.remove(new)
                events.append(ItemMoved(item=gone.pop(old.item).item, to=new.item))
    return events


def _same_uid(old: SyncedItem, new: SyncedItem) -> bool:
    return bool(old.uid) and old.uid == new.uid


def _same_words(old: SyncedItem, new: SyncedItem) -> bool:
    """2Do gives a task a new UID when it changes lists."""
    before, after = old.taken or (old.writing.reads_as if old.writing else None), new.seen
    return bool(before and after and (before.title, before.done) == (after.title, after.done))


def departures(mirror: CalDavMirror, board: BoardWithHistory, control: ControlState, listing: Listing) -> list[Event]:
    """An open task that loses its item and stays on the board is then written anew."""
    gone, events, deleted = missing(mirror, listing), list[Event](), dict[str, SyncedItem]()
    losses = Counter(collection_of(link.item) for link in gone if link.etag and link.task in board.tasks)
    for link in gone:
        task, collection = board.tasks.get(link.task or ""), collection_of(link.item)
        is_open = task is not None and is_plain(task) and collection in listing
        if is_open and link.etag is None:
            continue  # it has yet to arrive
        events.append(ItemDropped(item=link.item))
        if not (task and is_open) or (link.writing and not link.writing.todo):
            continue
        if todo_of(task) != link.shown or (not listing[collection] and losses[collection] >= WIPED):
            events.append(ItemConflicted(item=link.item, task=task.id, fields=("deleted",), board=todo_of(task)))
        else:
            deleted[task.id] = link
    while needed := [name for name in deleted if _is_needed(board, name, deleted)]:
        for name in needed:
            item, todo = deleted.pop(name).item, todo_of(board.tasks[name])
            events.append(ItemConflicted(item=item, task=name, fields=("deleted",), board=todo))
    return [*events, *editing.remove(board, list(deleted)), *clear(control, *map(parked_subject, deleted))]


def _is_needed(board: BoardWithHistory, name: str, leaving: Collection[str]) -> bool:
    return any(name in task.waits_for and task.id not in leaving for task in board.tasks.values())
