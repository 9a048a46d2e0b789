"""Correcting the times that tasks were given while the clock was far ahead."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fleetlog.events.event import Event, is_misdated
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.repeats import next_time
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TaskRetimed


def retime_tasks(scheduler: SchedulerState, now: datetime) -> list[Event]:
    """Count each misdated lease and rest from now, and give each misdated repeat its next true time."""
    return [
        TaskRetimed(
            task=task.id,
            due=_due(task, now, ZoneInfo(scheduler.settings.timezone)),
            lease_until=task.lease_until and task.lease_until - (task.timed_at - now),
            rest_until=task.rest_until and task.rest_until - (task.timed_at - now),
        )
        for task in scheduler.board.tasks.values()
        if task.timed_at and is_misdated(task.timed_at, now)
    ]


def _due(task: Task, now: datetime, zone: ZoneInfo) -> datetime | None:
    spec = task.spec
    if not (spec.repeat and task.due and task.round_began):
        return task.due  # a person chose it
    return min(task.due, next_time(spec.repeat, now if spec.from_completion else spec.due or now, now, zone))
