"""How long a task waits before its next attempt."""

from datetime import timedelta

from fleetlog.events.rules.tasks.task_state import Task

COOLDOWN_AFTER_SKIP = timedelta(minutes=90)  # also after a deferral that names no time
_USUAL = (timedelta(hours=1), timedelta(hours=6), timedelta(hours=24))
_URGENT = (timedelta(minutes=10), timedelta(minutes=30), timedelta(minutes=60))
# Someone waits for a workflow, or the work only lacks a last step, and the next attempt is told what went wrong.
_AT_ONCE = (timedelta(0), timedelta(seconds=5), timedelta(minutes=1))


def cooldown_after_failure(task: Task, *, is_nearly_done: bool = False) -> timedelta:
    """Return the wait after one more failure. It grows with each."""
    if task.spec.role or is_nearly_done:
        cooldowns = _AT_ONCE
    elif task.spec.starred or task.spec.priority == "high":
        cooldowns = _URGENT
    else:
        cooldowns = _USUAL
    return cooldowns[min(task.failures, len(cooldowns) - 1)]
