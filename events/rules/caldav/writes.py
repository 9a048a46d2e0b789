"""What the CalDAV server has yet to be told."""

from collections.abc import Collection

from msgspec import Struct

from fleetlog.events.rules.caldav.mirror import Link, Mirror, is_plain, task_of, todo_of
from fleetlog.events.rules.tasks.board import WholeBoard
from fleetlog.events.twodo import Todo


class Write(Struct, frozen=True):
    task: str
    todo: Todo | None  # None deletes the item
    link: Link | None = None  # None makes one


def writes(mirror: Mirror, board: WholeBoard, lists: Collection[str]) -> list[Write]:
    found, linked = [], set()
    for link in mirror.links.values():
        linked.add(link.task)
        # An edit from the phone is never written over before the board has it.
        if not link.task or link.has_news or (link.etag and not link.seen):
            continue
        task = task_of(board, link)
        if not (task and is_plain(task) and task.spec.list in lists):
            found.append(Write(link.task, None, link))
        elif (todo := todo_of(task)) != link.shown:
            found.append(Write(task.id, todo, link))
    fresh = (task for task in board.tasks.values() if task.id not in linked and task.spec.list in lists)
    return found + [Write(task.id, todo_of(task)) for task in fresh if is_plain(task)]
