"""What a new or changed item does to the board. It is merged field by field, and neither side's edit is lost."""

from collections.abc import Callable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.events.caldav import CalDavItemConflicted, CalDavItemMerged, CalDavTaskFields
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.caldav.mirror import (
    CalDavSyncState,
    FinishedTaskLookup,
    SyncedCalDavItem,
    differing_fields,
    is_synced_task,
    task_of,
    todo_of,
    with_fields_from,
)
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks import editing
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.repeats import is_cron
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import NotifyOn, TaskAdded, TaskSpec, TaskUpdated
from fleetlog.events.text import GAP, Text

_CONFLICT = Text.of("Edited on the phone and on the board at once. The phone's edit stands. The board had:")


class CalDavItemMerger(Struct, frozen=True, kw_only=True):
    """The rule that merges an item's changes into the board, with the states that it reads."""

    scheduler: SchedulerState
    board: Board
    finished: FinishedTaskLookup
    mirror: CalDavSyncState
    now: datetime
    project: str  # the project of any task that the phone adds
    person: str  # who is named as completing a task that is ticked on the phone
    join: Callable[[Sequence[Text]], Text]  # joins texts; passed in, since no rule reads a text

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.scheduler.settings.timezone)

    def take(self, synced: SyncedCalDavItem) -> list[Event]:
        """Return the events that bring an item's unmerged changes to the board."""
        phone = synced.seen
        if not (synced.has_unmerged_changes and phone):
            return []
        task = task_of(self.board, self.finished, synced)
        if task and not is_synced_task(task):
            return [CalDavItemMerged(item=synced.item, task=task.id, shown=synced.shown)]
        if not (task and synced.taken and synced.shown):
            return self._without_task(synced, phone)
        if not task.done:
            return self._merged(synced, task, phone, synced.taken, synced.shown)
        if synced.taken.done and not phone.done:
            return self._added(synced, phone, task.spec)
        # A task that is done does not change, so the phone's edits stay in the item.
        ours = todo_of(task)
        edits = differing_fields(phone, synced.taken)
        taken = CalDavItemMerged(item=synced.item, task=task.id, shown=with_fields_from(synced.shown, ours, edits))
        if synced.shown.done or phone.done:
            return [taken]
        return [taken, CalDavItemConflicted(item=synced.item, task=task.id, fields=("done",), board=ours, phone=phone)]

    def _without_task(self, synced: SyncedCalDavItem, phone: CalDavTaskFields) -> list[Event]:
        """Handle an item that has no task yet or any more: link it to a matching task, or add one."""
        if phone.done:
            return [CalDavItemMerged(item=synced.item)]
        if synced.task:
            revived = CalDavItemConflicted(item=synced.item, task=synced.task, fields=("deleted",), phone=phone)
            return [revived, *self._added(synced, phone)]
        others = [other for other in self.mirror.links.values() if other.task]
        if twin := next((other for other in others if synced.uid and other.uid == synced.uid), None):
            raise Refused(f"It is a second copy of {twin.task}. Delete one of the two in the app.")
        linked = {other.task for other in others}
        # Both sides have a task already after a migration from another system, or to another server.
        for task in filter(is_synced_task, self.board.tasks.values()):
            if (task.spec.title, task.spec.list) == (phone.title, phone.list) and task.id not in linked:
                blank = CalDavTaskFields(list=phone.list, title=phone.title)
                return self._merged(synced, task, phone, blank, blank)
        return self._added(synced, phone)

    def _added(self, synced: SyncedCalDavItem, phone: CalDavTaskFields, before: TaskSpec | None = None) -> list[Event]:
        notify_on: NotifyOn = "failure" if phone.repeat else "always"
        fresh = TaskSpec(title=phone.title, list=phone.list, project=self.project, notify_on=notify_on)
        spec = replace(before, after=()) if before else fresh
        [added] = editing.add(
            self.board, _revised(spec, phone, CalDavTaskFields.__struct_fields__), self.now, self.zone
        )
        assert isinstance(added, TaskAdded)
        return [added, CalDavItemMerged(item=synced.item, task=added.task, shown=phone)]

    def _merged(
        self,
        synced: SyncedCalDavItem,
        task: Task,
        phone: CalDavTaskFields,
        taken: CalDavTaskFields,
        shown: CalDavTaskFields,
    ) -> list[Event]:
        """Merge the phone's edits into an open task. Where both sides changed a field, the phone wins."""
        ours = todo_of(task)
        edits = differing_fields(phone, taken)
        events: list[Event] = [
            CalDavItemMerged(item=synced.item, task=task.id, shown=with_fields_from(shown, phone, edits))
        ]
        is_ticked = phone.done and not taken.done
        if ours.repeat and self._was_advanced(phone, taken):
            is_ticked = True
            edits = [name for name in edits if name != "due"]
        both = set(edits) & set(differing_fields(ours, shown)) & set(differing_fields(ours, phone))
        merged = with_fields_from(ours, phone, edits)
        if "tags" in edits:
            tags = {*ours.tags} - ({*taken.tags} - {*phone.tags}) | ({*phone.tags} - {*taken.tags})
            merged = replace(merged, tags=tuple(sorted(tags)))
        if clashes := tuple(name for name in edits if name in both and name != "tags"):
            merged = replace(merged, notes=self._with_losses(merged.notes, ours, clashes))
            events.append(CalDavItemConflicted(item=synced.item, task=task.id, fields=clashes, board=ours, phone=phone))
        if fields := differing_fields(merged, ours):
            spec = _revised(task.spec, merged, fields)
            restarted = "due" in fields and spec.due == task.spec.due
            updates = editing.update(self.board, task, spec, self.now, self.zone, restarted=restarted)
            events += updates
            for update in (event for event in updates if isinstance(event, TaskUpdated)):
                is_new_time = restarted or update.spec.due != task.spec.due
                task = replace(task, spec=update.spec, due=update.spec.due if is_new_time else task.due)
        # A tick completes the occurrence that the phone showed, which the board may have completed already.
        if is_ticked and not (task.spec.repeat and ours.due and shown.due and ours.due > shown.due):
            events += self.scheduler.transition(task, self.person, self.now).complete()
        return events

    def _was_advanced(self, phone: CalDavTaskFields, taken: CalDavTaskFields) -> bool:
        """Return whether 2Do completed a repeating task. It moves the date on, and leaves a completed copy."""
        if not (phone.due and taken.due and phone.due > taken.due):
            return False
        copies = (synced.seen for synced in self.mirror.links.values() if not (synced.task or synced.taken))
        return any(copy and copy.done and (copy.title, copy.list) == (phone.title, phone.list) for copy in copies)

    def _with_losses(self, notes: Text | None, ours: CalDavTaskFields, fields: Sequence[str]) -> Text:
        """Return the notes with the board's overwritten values added, so that they are not lost."""
        parts = [notes, GAP, _CONFLICT] if notes else [_CONFLICT]
        for name in fields:
            value = format_local(ours.due, self.zone) if name == "due" and ours.due else getattr(ours, name)
            parts += [Text.of(f"\n{name}: "), value if isinstance(value, Text) else Text.of(str(value).lower())]
        return self.join(parts)


def _revised(spec: TaskSpec, todo: CalDavTaskFields, fields: Sequence[str]) -> TaskSpec:
    spec = replace(spec, **{name: getattr(todo, name) for name in fields if name != "done"})
    return replace(
        spec,
        from_completion=spec.from_completion and bool(spec.repeat and not is_cron(spec.repeat)),
        hops=0 if {"due", "repeat"} & {*fields} else spec.hops,
        work_origin=None if {"due", "repeat", "priority", "starred"} & {*fields} else spec.work_origin,
    )
