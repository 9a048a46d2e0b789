"""The queue: tasks that are only a prompt, and that one agent works through in the order in which they came."""

from pathlib import Path

from msgspec import UNSET

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.board import TaskRow, list_tasks, show_task
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task, remove_tasks
from fleetlog.events.errors import Refused
from fleetlog.events.tasks import NotifyOn

_TAG = "queue"


def enqueue(
    caller: Caller, text: str, agent: str | None, notify_on: NotifyOn, cwd: Path | None, *, in_place: bool | None = None
) -> str:
    agent = agent or (default_agent(caller) if caller.settings.agents else None)
    draft = TaskDraft(
        title=text,
        agent=agent or UNSET,
        tags=(_TAG,),
        notify_on=notify_on,
        expects_signal=False,
        in_place=in_place or UNSET,
    )
    return add_task(caller, draft, cwd)


def pending(fleet: OpenInstance) -> list[TaskRow]:
    """List the queue's tasks that have not been claimed."""
    return [row for row in list_tasks(fleet, keep=lambda task: _TAG in task.spec.tags) if row.status != "claimed"]


def dequeue(caller: Caller, typed: str) -> str:
    row = show_task(caller, typed)
    if _TAG not in row.tags or row.status in ("claimed", "done"):
        raise Refused(f"{row.id} does not wait in the queue. `fleetlog task remove {row.id}` removes any task.")
    remove_tasks(caller, [row.id])
    return row.id
