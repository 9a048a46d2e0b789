"""Converts between the board's repeats and iCalendar's RRULE."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo

from cronsim import CronSim

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.repeats import RepeatInterval, Unit
from fleetlog.events.rules.tasks.repeats import interval_of, stored_interval

_FREQUENCIES: dict[Unit, str] = {
    "minute": "MINUTELY",
    "hour": "HOURLY",
    "day": "DAILY",
    "week": "WEEKLY",
    "month": "MONTHLY",
    "year": "YEARLY",
}
_UNITS = {frequency: unit for unit, frequency in _FREQUENCIES.items()}
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")  # numbered as cron does
_CODES = [day[:2].upper() for day in _DAYS]


def repeat_of(rule: Mapping[str, Sequence[object]], due: datetime | None, zone: tzinfo) -> str:
    """Convert an RRULE to one of the board's repeats, or refuse it.

    `due` must be in the item's own time zone, since the rule's days are in that zone.
    """
    parts = {key: [str(value) for value in values] for key, values in rule.items() if key != "WKST"}
    every = "".join(parts.pop("FREQ", ())), int("".join(parts.pop("INTERVAL", "1")))
    if due:
        implied = {
            "WEEKLY": {"BYDAY": [_CODES[due.isoweekday() % 7]]},
            "MONTHLY": {"BYMONTHDAY": [str(due.day)]},
            "YEARLY": {"BYMONTHDAY": [str(due.day)], "BYMONTH": [str(due.month)]},
        }.get(every[0], {})
        parts = {key: values for key, values in parts.items() if implied.get(key) != values}
    if not parts and every[0] in _UNITS and every[1] > 0:
        return stored_interval(RepeatInterval(every[1], _UNITS[every[0]]))
    days = parts.pop("BYDAY", [])
    if due and days and not parts and {*days} <= {*_CODES} and every in (("WEEKLY", 1), ("DAILY", 1)):
        local_due = due.astimezone(zone)
        numbers = sorted({(_CODES.index(day) + (local_due.date() - due.date()).days) % 7 for day in days})
        return f"{local_due.minute} {local_due.hour} * * {','.join(_DAYS[number] for number in numbers)}"
    raise Refused("The board has no such repeat. Choose an interval or days of the week, with no end.")


def rule_of(repeat: str | None, now: datetime) -> dict[str, object] | None:
    """Convert a repeat to an RRULE, or return None if there is no repeat or a task app could not show it.

    With no rule, the item's due time follows the board's.
    """
    if repeat and (interval := interval_of(repeat)):
        frequency = _FREQUENCIES[interval.unit]
        return {"FREQ": [frequency], "INTERVAL": [interval.count]} if interval.count > 1 else {"FREQ": [frequency]}
    if repeat and re.fullmatch(r"\d+ \d+ \* \* [^#l]+", repeat):
        days = {day % 7 for day in CronSim(repeat, now).weekdays if isinstance(day, int)}
        return {"FREQ": ["WEEKLY"], "BYDAY": [_CODES[day] for day in sorted(days)]}
    return None
