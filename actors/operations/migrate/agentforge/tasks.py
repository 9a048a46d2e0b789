"""Imports the 2Do store's tasks onto the board."""

from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.operations.migrate.agentforge.folder import ZONE, name_for, parse_source_time
from fleetlog.actors.operations.migrate.agentforge.twodo import read_record
from fleetlog.actors.operations.migrate.migration import DataImport, digest
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec
from fleetlog.events.errors import Refused, StorageError
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import record_at
from fleetlog.events.rules.tasks import editing
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.tasks import (
    Priority,
    TaskAdded,
    TaskCompleted,
    TaskDeferred,
    TaskListCreated,
    TaskRemoved,
    TaskSpec,
)

Fields = dict[str, str]

_PRIORITIES: dict[str, Priority] = {"1": "high", "2": "low", "3": "medium", "5": "medium"}
_PERIODS = {"256": "daily", "257": "weekly", "258": "monthly", "259": "hourly"}
_MULTIPLES = {
    ("hourly", 24): "daily",
    ("daily", 7): "weekly",
    ("daily", 14): "biweekly",
    ("weekly", 2): "biweekly",
    ("monthly", 3): "quarterly",
    ("monthly", 12): "yearly",
}
_UNSUPPORTED_FIELDS = {
    "alarms": "alarms",
    "locations": "location",
    "parent": "parent",
    "imageuuid": "picture",
    "audiouuid": "recording",
    "recurrenceendtype": "last repeat",
}
_UNLISTED = "inbox"  # no agent's, so that a task whose list is gone is not run by just anyone


def import_tasks(migration: DataImport, store: Path, agents: list[str]) -> None:
    folds = StateTracker(migration.caller.log)
    board = folds.add(Board())
    lists, damaged = _lists(migration, store, agents)
    for name in dict.fromkeys(name for name in lists.values() if name not in agents):
        key = f"import/list/{digest(name)}"
        if name not in board.lists and not migration.caller.log.keys_with_prefix(key) and migration.adds("list"):
            folds.decide(partial(list, [TaskListCreated(name=name)]), migration.caller.by, key=key)
    records = []
    for file in sorted(store.glob("tod/[!.]*.tod")):
        with migration.tolerating_damage():
            records.append((file, read_record(file)))
    # Of equal tasks the oldest is served first, and here that is the one with the lowest number.
    for file, fields in sorted(records, key=lambda record: record[1].get("createdate", "").zfill(20)):
        uid = fields.get("caluid", "")
        list_name = lists.get(uid)
        try:
            if not list_name and any(uid in name for name in damaged):
                raise Refused("Its list's file is damaged.")
            _import_task(migration, folds, file, fields, list_name or _UNLISTED)
        except StorageError:
            raise
        except Refused as refusal:
            migration.leave_out(f"The task in {file}: {refusal}")
        except (ValueError, OverflowError):
            migration.leave_out(f"The task in {file} has a date or a repeat that cannot be read. Correct it in 2Do.")


def _lists(migration: DataImport, store: Path, agents: list[str]) -> tuple[dict[str, str], set[str]]:
    """Return each list's name here by its uid, and the files that could not be read."""
    lists = {}
    files = sorted(store.glob("col/[!.]*.col"))
    damaged = {file.name for file in files}
    for file in files:
        with migration.tolerating_damage():
            fields = read_record(file)
            damaged.remove(file.name)
            if "1" not in (fields.get("deleted"), fields.get("issmartcalendar")):
                title = fields.get("title", "")
                name = name_for(title) if name_for(title) in agents else migration.label(title).lstrip("_")
                lists[fields.get("uid", file.stem)] = name or _UNLISTED
    return lists, damaged


def _import_task(migration: DataImport, folds: StateTracker, file: Path, fields: Fields, list_name: str) -> None:
    caller = migration.caller
    board = folds.add(Board())
    key = f"import/task/{digest(fields.get('uid', file.name))}"
    is_done = fields.get("iscomp") == "1"
    is_deleted = fields.get("deleted") == "1"
    if seq := caller.log.keys_with_prefix(key).get(key):
        record = record_at(caller.log, seq)
        assert record
        assert isinstance(record.event, TaskAdded)
        # AgentForge makes a new task of each repeat, so without this a series would be on the board twice.
        ended = partial(_ended, board, record.event.task, caller.by, is_done=is_done)
        if (is_done or is_deleted) and ended() and migration.adds("task closure"):
            folds.decide(ended, caller.by)
    elif not is_deleted:
        draft, deferred_until = _draft(migration, fields, list_name)
        spec = apply_draft(caller, blank_spec(caller, None), draft, None)
        if not is_done:
            _report_losses(migration, fields, spec)
        if migration.adds("task"):
            folds.decide(partial(_added, migration, board, spec, deferred_until, is_done=is_done), caller.by, key=key)


def _added(
    migration: DataImport, board: Board, spec: TaskSpec, deferred_until: datetime | None, *, is_done: bool
) -> list[Event]:
    [added] = editing.add(board, spec, migration.caller.now(), ZONE)
    assert isinstance(added, TaskAdded)
    if is_done:
        return [added, TaskCompleted(task=added.task, agent=migration.caller.by, title=spec.title)]
    if deferred_until and deferred_until > migration.caller.now():
        return [added, TaskDeferred(task=added.task, until=deferred_until)]
    return [added]


def _ended(board: Board, name: str, by: str, *, is_done: bool) -> list[Event]:
    if not (task := board.tasks.get(name)) or task.claims:  # one that was worked on here is this fleet's now
        return []
    return [TaskCompleted(task=name, agent=by, title=task.spec.title) if is_done else TaskRemoved(task=name)]


def _draft(migration: DataImport, fields: Fields, list_name: str) -> tuple[TaskDraft, datetime | None]:
    """Return a task's draft, and the time until which it is deferred."""
    due = _due(fields)
    repeat = _repeat(fields)[0]
    deferrals = {
        name: parse_source_time(fields[name]) for name in ("af_deferred_until", "af_retry_after") if name in fields
    }
    draft = TaskDraft(
        title=fields.get("title", ""),
        list=list_name,
        notes="\n\n".join(fields[name] for name in ("notes", "url") if name in fields),
        priority=_PRIORITIES.get(fields.get("priority", ""), "unset"),
        starred=fields.get("starred") == "1",
        due=due,
        repeat=repeat,
        from_completion=bool(repeat) and fields.get("recurrence") == "2",
        tags=tuple(filter(None, map(migration.label, fields.get("tags", "").split()))),
    )
    # AgentForge defers by moving the due time, and keeps the series' own apart.
    if repeat and due and due == deferrals.get("af_deferred_until") and "af_recurrence_anchor" in fields:
        draft = replace(draft, due=parse_source_time(fields["af_recurrence_anchor"]))
    return draft, max(deferrals.values(), default=None)


def _due(fields: Fields) -> datetime | None:
    if (day := fields.get("due", "0")) == "0":
        return None
    time = fields.get("duetime", "999999").partition(".")[0].zfill(4)
    return parse_source_time(day if time.startswith("999999") else f"{day} {time[:-2]}:{time[-2:]}")


def _repeat(fields: Fields) -> tuple[str | None, bool]:
    """Return a task's repeat, and whether that is exact. Where it is not, it is the one that AgentForge went by."""
    kind = fields.get("repeattype", "0")
    if not (period := _PERIODS.get(kind)):
        return None, kind == "0"
    every = int(fields.get("repeatval", "1"))
    return _MULTIPLES.get((period, every), period), every < 2 or (period, every) in _MULTIPLES


def _report_losses(migration: DataImport, fields: Fields, spec: TaskSpec) -> None:
    title = migration.caller.log.masker.mask(fields["title"])[:60]
    if lost := [what for name, what in _UNSUPPORTED_FIELDS.items() if fields.get(name, "0") != "0"]:
        migration.leave_out(f'The task "{title}" comes without its {", ".join(lost)}.')
    if not _repeat(fields)[1]:
        migration.leave_out(f'The interval of "{title}". It repeats {spec.repeat or "never"}, as it did in AgentForge.')
    if any(tag.startswith("script/") for tag in spec.tags):
        migration.leave_out(f'The script of "{title}" is AgentForge\'s. `task update --script` gives it one of yours.')
