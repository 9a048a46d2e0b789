"""Writes a task's changes into an iCalendar item. No property is touched unless its field has changed."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time

import icalendar
from icalendar import Component

from fleetlog.actors.connectors.caldav import metadata
from fleetlog.actors.connectors.caldav.reading import aware_time, categories, refusing_invalid_item, tag_of
from fleetlog.actors.connectors.caldav.recurrence import rule_of
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.caldav import CalDavTaskFields
from fleetlog.events.log.protocol import read_string
from fleetlog.events.text import Text

_PRIORITIES = {"high": 1, "medium": 5, "low": 9}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ufffe\uffff]")  # not allowed in iCalendar or in its XML


def new_item(uid: str, now: datetime) -> tuple[Component, Component]:
    """Return a new calendar, and the empty VTODO in it."""
    calendar, vtodo = icalendar.Calendar(), icalendar.Todo()
    _set(calendar, version="2.0", prodid="-//Fleetlog//EN")
    _set(vtodo, uid=uid, created=now, status="NEEDS-ACTION")
    calendar.add_component(vtodo)
    return calendar, vtodo


@refusing_invalid_item()
def patch(fleet: OpenInstance, vtodo: Component, todo: CalDavTaskFields, fields: Collection[str]) -> None:
    """Update the VTODO's properties for the given fields of `todo`."""
    now = fleet.now()
    if "title" in fields:
        _set(vtodo, summary=_clean_text(fleet, todo.title).strip() or "Untitled")
    if "notes" in fields:
        _set(vtodo, description=_clean_text(fleet, todo.notes) if todo.notes else None)
    if "priority" in fields:
        _set(vtodo, priority=_PRIORITIES.get(todo.priority))
    # "Every second Monday" must follow a due time that moves to a Tuesday.
    names_its_day = any(part.startswith("BY") for part in vtodo.get("RRULE", ()))
    if "repeat" in fields or ("due" in fields and names_its_day):
        _set(vtodo, rrule=rule_of(todo.repeat, now))
    if "due" in fields or "repeat" in fields:
        _set_due(fleet, vtodo, todo.due, is_new_rule="repeat" in fields)
    if "tags" in fields:
        kept = {each: tag for each in categories(vtodo) if (tag := tag_of(fleet, each)) in (None, *todo.tags)}
        _set(vtodo, categories=[*kept, *(tag for tag in todo.tags if tag not in kept.values())] or None)
    if "starred" in fields or "from_completion" in fields:
        metadata.set_metadata(vtodo, {metadata.STARRED: int(todo.starred)})
    if "from_completion" in fields or (todo.from_completion and "starred" in fields):
        counts_from = metadata.COMPLETION if todo.from_completion else metadata.DUE_TIME
        metadata.set_metadata(vtodo, {metadata.COUNTS_FROM: counts_from})
    if "done" in fields:
        status, completed, percent = ("COMPLETED", now, 100) if todo.done else ("NEEDS-ACTION", None, None)
        _set(vtodo, status=status, completed=completed, percent_complete=percent)
    _set(vtodo, dtstamp=now, last_modified=now, sequence=int(vtodo.get("SEQUENCE", -1)) + 1)


def _set_due(fleet: OpenInstance, vtodo: Component, due: datetime | None, *, is_new_rule: bool) -> None:
    old, start = (vtodo.get(name).dt if name in vtodo else None for name in ("DUE", "DTSTART"))
    old = old or start  # with no DUE, the board's due time is the DTSTART
    new: date | None = None
    if due:
        local_due = due.astimezone(fleet.zone)
        repeats = "RRULE" in vtodo
        needs_time = not {"HOURLY", "MINUTELY"}.isdisjoint(vtodo.get("RRULE", {}).get("FREQ", ()))
        if local_due.time() == time() and not (isinstance(old, datetime) or needs_time):
            new = local_due.date()
        elif isinstance(old, datetime) and not (is_new_rule and repeats):
            new = due.astimezone(old.tzinfo) if old.tzinfo else local_due.replace(tzinfo=None)
        else:
            # A series keeps its local time, which a time in UTC would not at a daylight-saving change.
            new = local_due.replace(tzinfo=None) if repeats else due.astimezone(UTC)
    # 2Do's DTSTART is a copy of DUE. Another app's is a real start, and is kept as long as it stays valid.
    if start is None or start == old or (new and ("RRULE" in vtodo or not _can_start(fleet, start, new))):
        _set(vtodo, dtstart=new)
    _set(vtodo, due=new, duration=None)


def _can_start(fleet: OpenInstance, start: date, due: date) -> bool:
    return type(start) is type(due) and aware_time(start, fleet.zone) <= aware_time(due, fleet.zone)


def _clean_text(fleet: OpenInstance, text: Text) -> str:
    return _CONTROL_CHARACTERS.sub("", read_string(fleet.log, text))


def _set(component: Component, **properties: object) -> None:
    """Replace properties of a component. A value of None removes one."""
    for key, value in properties.items():
        name = key.replace("_", "-")
        component.pop(name, None)
        if value is not None:
            component.add(name, value)
