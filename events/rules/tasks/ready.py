"""Which tasks are ready, and in what order."""

from datetime import UTC, datetime, timedelta

from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.rules.tasks.issue_state import queue_order
from fleetlog.events.rules.tasks.repeats import is_cron

_EARLY = timedelta(minutes=60)
_EARLY_IF_REPEATING = timedelta(minutes=15)
_RANKS = {"high": 0, "medium": 1, "unset": 2, "low": 3}
_ALWAYS = datetime.min.replace(tzinfo=UTC)


def ready_at(task: Task) -> datetime:
    """Return when a task's due time and any cooldown allow it to start.

    A task may start a little before it is due, except a script and one that repeats by a cron line.
    """
    spec = task.spec
    if spec.script or (spec.repeat and is_cron(spec.repeat)):
        early = timedelta(0)
    else:
        early = _EARLY_IF_REPEATING if spec.repeat else _EARLY
    return max(task.due - early if task.due and not task.is_sent_back else _ALWAYS, task.rest_until or _ALWAYS)


def is_ready(task: Task, now: datetime) -> bool:
    return not (task.done or task.parked or task.waits_for or task.live_claim(now)) and ready_at(task) <= now


def serving_order(task: Task) -> tuple[object, ...]:
    """Return the sort key that puts tasks in serving order, and all issues after them."""
    if task.issue:
        return 1, *queue_order(task.issue.state, task.issue.details)
    return 0, not task.spec.starred, _RANKS[task.spec.priority], task.due is None, task.due or _ALWAYS, task.number


def ready_tasks(board: Board, now: datetime) -> list[Task]:
    """Return the tasks that may be claimed now, in serving order."""
    return sorted((task for task in board.tasks.values() if is_ready(task, now)), key=serving_order)
