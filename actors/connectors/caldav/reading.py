"""From an item's iCalendar text to what the board can take."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any

from icalendar import Calendar, Component

from fleetlog.actors.connectors.caldav import metadata
from fleetlog.actors.connectors.caldav.recurrence import repeat_of
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.drafts import MAX_ITEMS
from fleetlog.actors.operations.validation import label
from fleetlog.events.errors import Refused
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.tasks.repeats import is_cron
from fleetlog.events.tasks import Priority
from fleetlog.events.text import Text, brief
from fleetlog.events.twodo import ItemSeen, Todo

_YEARS = range(1970, 2200)


@contextmanager
def naming_damage() -> Iterator[None]:
    """Any property can be doubled, or of another type than the standard gives it."""
    try:
        yield
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError):
        raise Refused("It is not valid iCalendar. Save it again in the app, or delete it.") from None


@naming_damage()
def parsed(body: str) -> tuple[Component, Component | None]:
    """The whole, and its task. Other VTODOs beside that are single times of its series."""
    calendar = Calendar.from_ical(body.encode())  # a one-line string would be taken for the name of a file
    return calendar, min(calendar.walk("VTODO"), key=lambda vtodo: "RECURRENCE-ID" in vtodo, default=None)


def sighting(fleet: OpenInstance, item: str, etag: str, body: str, list_name: str, before: Todo | None) -> ItemSeen:
    uid, name = "", item.rpartition("/")[2]
    try:
        if (vtodo := parsed(body)[1]) is None:
            return ItemSeen(item=item, etag=etag)
        uid, name = fleet.log.masker.mask(str(vtodo.get("UID", "")))[:255], _words(vtodo, "SUMMARY").strip() or name
        return ItemSeen(item=item, etag=etag, uid=uid, todo=todo_from(fleet, vtodo, list_name, before))
    except Refused as refusal:
        problem = f'"{brief(fleet.log.masker.mask(name), 60)}" in {list_name} is not synced. {refusal}'
        return ItemSeen(item=item, etag=etag, uid=uid, problem=Text.of(problem))


@naming_damage()
def todo_from(fleet: OpenInstance, vtodo: Component, list_name: str, before: Todo | None) -> Todo:
    status = _words(vtodo, "STATUS").upper()
    done = status in ("COMPLETED", "CANCELLED") or (not status and "COMPLETED" in vtodo)
    title, notes = Text.of(_words(vtodo, "SUMMARY").strip()), _words(vtodo, "DESCRIPTION")
    if not (title.size or done):
        raise Refused("It has no title. Give it one.")
    if max(title.size, len(notes.encode())) > MAX_MESSAGE_BYTES:
        raise Refused("Its text is over the limit of 1 MiB. Shorten it.")
    start = vtodo.get("DUE") or (vtodo.get("DTSTART") if "RRULE" in vtodo else None)
    if (due := moment(start.dt, fleet.zone) if start else None) and due.year not in _YEARS:
        raise Refused(f"It is due in the year {due.year}. Correct the date.")
    try:
        repeat = repeat_of(rule, due, fleet.zone) if (rule := vtodo.get("RRULE")) else None
    except Refused:
        if not done:
            raise
        repeat = None
    if (extras := metadata.metadata_of(vtodo)) is not None:
        starred = extras.get(metadata.STARRED) in (1, "1")
        from_completion = extras.get(metadata.COUNTS_FROM) == metadata.COMPLETION
    else:
        # An app that drops 2Do's property has not taken the star away.
        starred, from_completion = (before.starred, before.from_completion) if before else (False, False)
    tags = {tag for category in categories(vtodo) if (tag := tag_of(fleet, category))}
    return Todo(
        list=list_name,
        title=title if title.size else before.title if before else Text.of("Untitled"),
        notes=Text.of(notes) if notes.strip() else None,
        priority=_priority(int(vtodo.get("PRIORITY", 0))),
        starred=starred,
        due=due.astimezone(UTC) if due else None,
        repeat=repeat,
        from_completion=from_completion and bool(repeat and not is_cron(repeat)),
        tags=tuple(sorted(tags)[:MAX_ITEMS]),
        done=done,
    )


def moment(value: date, zone: tzinfo) -> datetime:
    """A whole day counts from its start, and a time with no zone is in the instance's."""
    at = value if isinstance(value, datetime) else datetime.combine(value, time())
    return at if at.tzinfo else at.replace(tzinfo=zone)


def categories(vtodo: Component) -> list[str]:
    return [str(category) for line in _each(vtodo, "CATEGORIES") for category in line.cats]


def tag_of(fleet: OpenInstance, category: str) -> str | None:
    """None for one that the board cannot hold, which stays in the item alone."""
    with suppress(Refused):
        return label(fleet, "tag", category.strip().lstrip("#"))
    return None


def _priority(number: int) -> Priority:
    return "high" if 1 <= number <= 4 else "medium" if number == 5 else "low" if 6 <= number <= 9 else "unset"


def _words(vtodo: Component, name: str) -> str:
    return "\n".join(map(str, _each(vtodo, name)))


def _each(vtodo: Component, name: str) -> list[Any]:
    return found if isinstance(found := vtodo.get(name, []), list) else [found]
