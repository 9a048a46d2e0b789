"""Letting a task that waits go on sooner."""

from msgspec import UNSET

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import reopen_task, update_task
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task


def retry_task(caller: Caller, typed: str) -> str:
    """End a task's parking or its rest, and return its id. Unlike a release, this takes no task from its holder."""
    task = _unclaimed(caller, typed)
    reopen_task(caller, task.id)
    return task.id


def run_task_now(caller: Caller, typed: str) -> str:
    """Make a task due and starred, so that only a cap, a lock or another task holds it, and return its id."""
    task = _unclaimed(caller, typed)
    is_early = bool(task.due and task.due > caller.now())
    if task.spec.reminder:
        raise Refused(
            f"{task.id} is a reminder, which is posted at its time. `fleetlog task remove {task.id}` drops it."
        )
    if is_early and task.spec.repeat:
        raise Refused(f"{task.id} repeats, and would lose its times. Add another task for now.")
    update_task(caller, task.id, TaskDraft(starred=True, due=None if is_early else UNSET))
    reopen_task(caller, task.id)  # the star may have got it claimed already
    return task.id


def _unclaimed(caller: Caller, typed: str) -> Task:
    caller.must_be_operator("hurry a task")
    task = fold(caller.log, Board()).task(typed)
    if held := task.live_claim(caller.now()):
        raise Refused(f"{held.agent} is working on {task.id} already.")
    return task
