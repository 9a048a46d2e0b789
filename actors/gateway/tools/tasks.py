"""The task board, under AgentForge's names."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta

from fleetlog.actors.gateway.tools.arguments import Tags, Time, split_tags
from fleetlog.actors.instance.health import read_health
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.endpoints import ToolOrRouteTable
from fleetlog.actors.operations.tasks import board, editing
from fleetlog.actors.operations.tasks.board import TaskRow, Which
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import ClaimRef
from fleetlog.actors.operations.tasks.remarks import tell_task
from fleetlog.actors.operations.tasks.reminders import add_reminder
from fleetlog.actors.operations.tasks.synced import FinishedSyncedTasks
from fleetlog.events.caldav import TWODO
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.caldav.mirror import CalDavSyncState, synced_lists
from fleetlog.events.rules.caldav.writes import pending_writes
from fleetlog.events.rules.parsing.reminders import TypedReminder
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.cooldowns import COOLDOWN_AFTER_SKIP
from fleetlog.events.rules.tasks.task_state import Task

TOOLS = ToolOrRouteTable()

Priority = Annotated[str | int, Meta(description="high, medium, low or none.")]
Repeat = Annotated[str, Meta(description="Such as daily, every 2 weeks, weekdays at 9am, or a cron line.")]
# The numbers are 2Do's.
_PRIORITIES = {"0": "unset", "none": "unset", "1": "high", "2": "low", "3": "medium", "5": "medium"}


@TOOLS.reading
def twodo_list(
    caller: Caller, agent: str | None = None, status: Which = "open", list_name: str | None = None
) -> list[TaskRow]:
    """List tasks in the order in which they are served. `active` is what is ready now, and `open` all not done."""
    return board.list_tasks(caller, status, _in_list(caller, agent, list_name))


@TOOLS.reading
def twodo_due(caller: Caller, agent: str | None = None, list_name: str | None = None) -> dict[str, TaskRow | None]:
    """The next task that is ready, or null."""
    return {"task": next(iter(board.list_tasks(caller, "active", _in_list(caller, agent, list_name))), None)}


@TOOLS.reading
def twodo_health(caller: Caller, list_name: str | None = None) -> dict[str, object]:
    """Check that the board can be read, and count its open and ready tasks. `sync` reports on the phone's sync."""
    keep = _in_list(caller, None, list_name)
    open_count = len(board.list_tasks(caller, "open", keep))
    ready_count = len(board.list_tasks(caller, "active", keep))
    report: dict[str, object] = {"ok": True, "list_name": list_name, "open": open_count, "actionable": ready_count}
    if caller.settings.caldav.url:
        sync = _sync_report(caller)
        report |= {"ok": not sync["problem"], "sync": sync}
    return report


@TOOLS.reading
def twodo_list_lists(caller: Caller) -> list[dict[str, object]]:
    """Each list, with its number of open tasks. Every agent has one, and any agent works _team."""
    return [{"name": name, "open": count} for name, count in board.list_lists(caller).items()]


@TOOLS.writing
def twodo_create_list(caller: Caller, name: str) -> dict[str, str]:
    """Create a list that no agent works, for an outside worker."""
    return {"name": editing.create_list(caller, name)}


@TOOLS.writing
def twodo_add(
    caller: Caller,
    title: str,
    agent: Annotated[str, Meta(description="Whose task it is: an agent, or another list.")],
    due_at: Time | None = None,
    priority: Priority | None = None,
    starred: bool | None = None,
    notes: str | None = None,
    recurrence_rule: Repeat | None = None,
    tags: Tags | None = None,
    after: tuple[str, ...] | None = None,
    files: tuple[str, ...] | None = None,
) -> TaskRow:
    """Add work for an agent, which reports to this conversation each time. For a plain reminder, use `remind`.

    Its notes are the prompt. It waits for the tasks in `after`, and locks the paths in `files`. Tell the person the
    time that was understood, `due_local`.
    """
    draft = _draft(
        caller,
        agent,
        due_at,
        priority,
        tags,
        title=title,
        starred=starred,
        notes=notes,
        repeat=recurrence_rule,
        after=after,
        files=files,
    )
    return board.show_task(caller, editing.add_task(caller, draft, caller.principal.cwd))


@TOOLS.writing
def remind(
    caller: Caller,
    text: Annotated[str, Meta(description="What is posted, word for word.")],
    when: Annotated[str, Meta(description="As the person said it, such as in 50 minutes or tomorrow at 9.")]
    | None = None,
    repeat: Repeat | None = None,
) -> dict[str, str | None]:
    """Post a reminder in this conversation at a time. Use it for every "remind me", and do not wait or add a task.

    Give `when`, `repeat` or both, and tell the person the time in the answer. twodo_update changes a reminder.
    """
    task = add_reminder(caller, TypedReminder(text, when, repeat))
    return {"id": task, "timing": board.describe_timing(caller, task)}


@TOOLS.writing
def twodo_update(
    caller: Caller,
    task_id: str,
    title: str | None = None,
    agent: str | None = None,
    due_at: Time | None = None,
    priority: Priority | None = None,
    starred: bool | None = None,
    notes: str | None = None,
    recurrence_rule: Repeat | None = None,
    tags: Tags | None = None,
) -> TaskRow:
    """Change a task. What is left out stays, and an empty text clears."""
    draft = _draft(
        caller, agent, due_at, priority, tags, title=title, starred=starred, notes=notes, repeat=recurrence_rule
    )
    editing.update_task(caller, task_id, draft)
    return board.show_task(caller, task_id)


@TOOLS.writing
def twodo_complete(caller: Caller, task_id: str) -> TaskRow:
    """Complete a task. One that repeats moves to its next time."""
    editing.complete_task(caller, ClaimRef(task_id))
    return board.show_task(caller, task_id)


@TOOLS.writing
def twodo_delete(caller: Caller, task_id: str) -> dict[str, str]:
    """Take a task off the board. An agent cannot."""
    editing.remove_tasks(caller, [task_id])
    return {"deleted": task_id}


@TOOLS.writing
def twodo_defer(caller: Caller, task_id: str, until: Time | None = None, reason: str | None = None) -> TaskRow:
    """Let a task rest, by default for 90 minutes. Its series does not shift."""
    editing.defer_task(caller, ClaimRef(task_id), _time(caller, until) or caller.now() + COOLDOWN_AFTER_SKIP, reason)
    return board.show_task(caller, task_id)


@TOOLS.writing
def task_tell(caller: Caller, task_id: str, text: str) -> dict[str, str]:
    """Say something to a task, or answer its question. An agent can only pass a person's words to its own task."""
    told = tell_task(caller, task_id, text)
    return {"task": told.task, "delivery": told.sentence}


def _sync_report(caller: Caller) -> dict[str, object]:
    folds = StateTracker(caller.log)
    lists = synced_lists(caller.settings)
    mirror = folds.add(CalDavSyncState())
    open_tasks = folds.add(Board())
    finished = FinishedSyncedTasks(caller, open_tasks, mirror).get
    health = next((each for each in read_health(caller.instance) if each.name == TWODO), None)
    if not health:
        problem: str | None = "The sync has not run yet. It runs while the fleet is up: `fleetlog up`."
    elif health.stalls_at and health.stalls_at < caller.now():
        problem = health.problem or "The sync has stalled. Check `fleetlog status` and the network."
    else:
        problem = health.problem
    return {
        "last_sync": health.last_poll if health else None,
        "problem": problem,
        "lists": lists,
        "synced": sum(synced.task in open_tasks.tasks for synced in mirror.links.values() if synced.etag),
        "unsent": [write.task for write in pending_writes(mirror, open_tasks, finished, lists)],
        "conflicts": mirror.conflicts,
    }


def _in_list(caller: Caller, agent: str | None, list_name: str | None) -> Callable[[Task], bool]:
    name = list_name or agent
    wanted = board.known_list(caller, name) if name else None
    return lambda task: wanted in (None, task.spec.list)


def _time(caller: Caller, typed: str | None) -> datetime | None:
    return caller.future_time(typed) if typed else None


def _draft(
    caller: Caller, agent: str | None, due: str | None, priority: Priority | None, tags: Tags | None, **rest: Any
) -> TaskDraft:
    given = {name: value for name, value in rest.items() if value is not None}
    if "repeat" in given:
        given["repeat"] = given["repeat"] or None
    if agent is not None:
        given["list"] = board.known_list(caller, agent)
    if due is not None:
        given["due"] = _time(caller, due)
    if tags is not None:
        given["tags"] = split_tags(tags)
    if priority is not None:
        name = str(priority).strip().lower()
        given["priority"] = _PRIORITIES.get(name, name)
        if given["priority"] not in _PRIORITIES.values():
            raise Refused(f"{name[:40]!r} is not a priority. Use high, medium, low or none.")
    return TaskDraft(**given)
