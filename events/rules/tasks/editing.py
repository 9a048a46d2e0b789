"""Adding, changing and removing tasks."""

from datetime import datetime, tzinfo

from msgspec.structs import replace

from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.tasks import repeats
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TaskAdded, TaskRemoved, TaskSpec, TaskUpdated


def add(board: Board, spec: TaskSpec, now: datetime, zone: tzinfo) -> list[Event]:
    return [TaskAdded(task=board.new_id(), spec=_normalised(board, spec, now, zone))]


def update(
    board: Board, task: Task, spec: TaskSpec, now: datetime, zone: tzinfo, *, restarted: bool = False
) -> list[Event]:
    """Give a task a new spec, unless that makes a cycle or needs a file that another task has locked."""
    if spec.repeat != task.spec.repeat and spec.due == task.spec.due and not restarted:
        # A new series counts from the time that comes next, not from where the old one began.
        spec = replace(spec, due=None if spec.repeat and repeats.is_cron(spec.repeat) else task.due)
    is_moved = (spec.project, spec.in_place, spec.script) != (task.spec.project, task.spec.in_place, task.spec.script)
    if is_moved and task.id in board.changes.open:
        raise Refused(
            f"{task.id} has work in a worktree, so it cannot move. End it with `fleetlog task done {task.id}`,"
            " and accept or discard that. Or add another task."
        )
    spec = _normalised(board, spec, now, zone, known=task.spec.after)
    if cycle := _find_cycle(board, task.id, spec.after):
        raise Refused(f"That would make a cycle: {' waits for '.join(cycle)}. Drop one of those dependencies.")
    if task.live_claim(now) and (lock := TaskFileLocks(board, now).against(replace(task, spec=spec))):
        raise Refused(f"{task.id} is being worked on, and {lock}. Wait for one of them.")
    return [TaskUpdated(task=task.id, spec=spec, restarted=restarted)] if restarted or spec != task.spec else []


def remove(board: Board, names: list[str]) -> list[Event]:
    """Remove tasks, unless another task waits for one of them."""
    for name in names:
        if others := [task.id for task in board.tasks.values() if name in task.waits_for and task.id not in names]:
            raise Refused(f"{', '.join(others)} waits for {name}. Remove that too, or change it with `task update`.")
    return [TaskRemoved(task=name) for name in names]


def _normalised(board: Board, spec: TaskSpec, now: datetime, zone: tzinfo, known: tuple[str, ...] = ()) -> TaskSpec:
    """Check a spec, resolve the ids that it waits for, and give a repeating task its first due time."""
    after = tuple(dict.fromkeys(name if name in known else board.task_id(name) for name in spec.after))
    if spec.from_completion and (not spec.repeat or repeats.is_cron(spec.repeat)):
        raise Refused(
            "Only an interval, such as daily or every 3 days, can count from completion. Give one, or drop that option."
        )
    due = spec.due
    if spec.repeat and not due:
        due = repeats.next_time(spec.repeat, now, now, zone) if repeats.is_cron(spec.repeat) else now
    return replace(spec, after=after, due=due)


def _find_cycle(board: Board, start: str, after: tuple[str, ...]) -> list[str] | None:
    """Return the cycle that would arise if `start` waited for `after`, or None."""
    came_from = dict.fromkeys(after, start)
    frontier = list(after)
    while frontier and start not in came_from:
        name = frontier.pop()
        for further in board.tasks[name].waits_for if name in board.tasks else ():
            if further not in came_from:
                came_from[further] = name
                frontier.append(further)
    if start not in came_from:
        return None
    path = [start, came_from[start]]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]
