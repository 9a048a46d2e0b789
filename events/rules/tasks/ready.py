"""Which tasks are ready, and in what order."""

from datetime import UTC, datetime, timedelta

from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.issue_state import queue_order
from fleetlog.events.rules.tasks.repeats import interval_of, is_cron, longest_length
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import Settings

_RANKS = {"high": 0, "medium": 1, "unset": 2, "low": 3}
_ALWAYS = datetime.min.replace(tzinfo=UTC)


def ready_at(task: Task, settings: Settings) -> datetime:
    """Return when a task's due time and any cooldown allow it to start.

    `heartbeat.early_start` lets it start before it is due, unless it is a script, a reminder or repeats by a cron line.
    """
    spec = task.spec
    early: timedelta = settings.heartbeat.early_start
    if spec.script or spec.reminder or (spec.repeat and is_cron(spec.repeat)):
        early = timedelta(0)
    elif spec.repeat:
        early /= 4
        if early and (interval := interval_of(spec.repeat)):
            # A short series would otherwise run several of its times at once.
            early = min(early, longest_length(interval) / 4)
    return max(task.due - early if task.due and not task.is_sent_back else _ALWAYS, task.rest_until or _ALWAYS)


def is_ready(task: Task, settings: Settings, now: datetime) -> bool:
    is_held = task.done or task.parked or task.question or task.waits_for or task.live_claim(now)
    return not is_held and ready_at(task, settings) <= now


def serving_order(task: Task) -> tuple[object, ...]:
    """Return the sort key that puts tasks in serving order, and all issues after them."""
    if task.issue:
        return 1, *queue_order(task.issue.state, task.issue.details)
    return 0, not task.spec.starred, _RANKS[task.spec.priority], task.due is None, task.due or _ALWAYS, task.number


def ready_tasks(board: Board, settings: Settings, now: datetime) -> list[Task]:
    """Return the tasks that may be claimed now, in serving order."""
    return sorted((task for task in board.tasks.values() if is_ready(task, settings, now)), key=serving_order)
