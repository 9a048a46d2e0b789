"""What the CalDAV server has yet to be told."""

from collections.abc import Collection

from msgspec import Struct

from fleetlog.events.rules.caldav.mirror import CalDavMirror, SyncedItem, is_plain, task_of, todo_of
from fleetlog.events.rules.tasks.board import BoardWithHistory
from fleetlog.events.twodo import Todo


class PendingItemWrite(Struct, frozen=True):
    task: str
    todo: Todo | None  # None deletes the item
    link: SyncedItem | None = None  # None makes one


def writes(mirror: CalDavMirror, board: BoardWithHistory, lists: Collection[str]) -> list[PendingItemWrite]:
    found, linked = [], set()
    for link in mirror.links.values():
        linked.add(link.task)
        # An edit from the phone is never written over before the board has it.
        if not link.task or link.has_news or (link.etag and not link.seen):
            continue
        task = task_of(board, link)
        if not (task and is_plain(task) and task.spec.list in lists):
            found.append(PendingItemWrite(link.task, None, link))
        elif (todo := todo_of(task)) != link.shown:
            found.append(PendingItemWrite(task.id, todo, link))
    fresh = (task for task in board.tasks.values() if task.id not in linked and task.spec.list in lists)
    return found + [PendingItemWrite(task.id, todo_of(task)) for task in fresh if is_plain(task)]
