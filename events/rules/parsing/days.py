"""Days as people type them: `tomorrow`, `next monday`, `end of month`, `1 Feb`, `2027-02-01`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from fleetlog.events.duration import months_and_seconds

# The days that one reading can fall on, the nearest first. "monday 9:00" is next week's once today's has passed.
DayChoices = tuple[date, ...]

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_NEARBY = {
    "day before yesterday": -2,
    "yesterday": -1,
    "today": 0,
    "tomorrow": 1,
    "tmrw": 1,
    "day after tomorrow": 2,
}
_SHIFTS = {"last": -1, "previous": -1, "this": 0, "next": 1, "coming": 1}
_SHIFT = "|".join(_SHIFTS)
_ORDINAL = re.compile(r"(\d\d?)(?:st|nd|rd|th)")


def weekday_number(word: str) -> int | None:
    """Return 0 for Monday and so on, from a name or its first three letters or more."""
    return _index_of(word.removesuffix("."), WEEKDAYS)


def month_number(word: str) -> int | None:
    """Return 1 for January and so on, from a name or its first three letters or more."""
    index = _index_of(word, _MONTHS)
    return None if index is None else index + 1


def _index_of(word: str, names: tuple[str, ...]) -> int | None:
    return next((index for index, name in enumerate(names) if len(word) >= 3 and name.startswith(word)), None)


def day_readings(text: str, today: date, sign: int) -> list[DayChoices]:
    """Return each day that a text could mean. `sign` says whether `friday` or `1 Feb` is ahead (1) or behind (-1)."""
    text = " ".join(word for word in text.split() if word not in ("on", "the", "of"))
    if text in _NEARBY:
        return [(today + timedelta(_NEARBY[text]),)]
    if choices := _weekday(text, today, sign):
        return [choices]
    days = _in_period(text, today) or _counted(text, today, sign) or _calendar_dates(text, today, sign)
    return [(day,) for day in days]


def _weekday(text: str, today: date, sign: int) -> DayChoices:
    """Read `friday`, `next friday`, `friday next week` and `this weekend`."""
    week = re.search(rf"\b({_SHIFT}) week\b", text)
    rest = text.replace(week[0], "").strip() if week else text
    shift, _, name = rest.rpartition(" ")
    if (number := 5 if name == "weekend" else weekday_number(name)) is None:
        return ()
    if week:
        return () if shift else (today + timedelta(number - today.weekday() + 7 * _SHIFTS[week[1]]),)
    if shift in ("", "this", "this coming"):
        nearest = today + timedelta(sign * (sign * (number - today.weekday()) % 7))
        return nearest, nearest + timedelta(7 * sign)
    if not (step := _SHIFTS.get(shift)):
        return ()
    return (today + timedelta(step * (step * (number - today.weekday()) % 7 or 7)),)


def _in_period(text: str, today: date) -> list[date]:
    """Read a week, a month or a year as its first day, or with `end of` as its last."""
    found = re.fullmatch(rf"(?:(start|beginning|end) )?(?:({_SHIFT}) )?(day|week|month|year)", text)
    if not found or not (found[1] or found[2]) or (found[3] == "day" and found[2]):
        return []
    first, length = {
        "day": (today, relativedelta(days=1)),
        "week": (today - timedelta(today.weekday()), relativedelta(weeks=1)),
        "month": (today.replace(day=1), relativedelta(months=1)),
        "year": (today.replace(month=1, day=1), relativedelta(years=1)),
    }[found[3]]
    first += length * _SHIFTS[found[2] or "this"]
    if found[1] != "end":
        return [first]
    last = first + length - timedelta(1)
    return [last - timedelta(2), last] if found[3] == "week" else [last]  # Friday, or Sunday


def _counted(text: str, today: date, sign: int) -> list[date]:
    """Read `in 2 days`, `3 weeks ago` and `a week from friday`."""
    found = re.fullmatch(r"in (?P<ahead>.+)|(?P<back>.+) ago|(?P<after>.+?) from (?P<start>.+)", text)
    if not found or not (parsed := months_and_seconds(found["ahead"] or found["back"] or found["after"])):
        return []
    days, rest = divmod(parsed[1], 86_400)
    if rest:
        return []
    length = relativedelta(months=parsed[0], days=int(days))
    if found["start"] in (None, "now"):
        return [today - length if found["back"] else today + length]
    return [choices[0] + length for choices in day_readings(found["start"], today, sign)]


def _calendar_dates(text: str, today: date, sign: int) -> list[date]:
    """Read a date in numbers or with a month's name. A weekday beside it must be its own."""
    if not re.fullmatch(r"[a-z\d][a-z\d ,./-]*", text):
        return []
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        text = "-".join(compact.groups())
    words = re.findall(r"\d+(?:st|nd|rd|th)?|[a-z]+", text)
    fields = [word for word in words if weekday_number(word) is None]
    weekdays = {weekday_number(word) for word in words} - {None}
    if len(fields) == 1:
        orders = ["d"] if _ORDINAL.fullmatch(fields[0]) else []
    elif re.fullmatch(r"\d+\.\d+\.?", text):
        orders = ["dm"]  # where dates have dots, the day comes first
    elif len(fields) == 2 and all(map(str.isdecimal, fields)) and not re.search(r"\d[/.-]\d", text):
        orders = []
    else:
        orders = [order for order in ("dm", "md", "dmy", "mdy", "ymd") if len(order) == len(fields)]
    found = set()
    for order in orders:
        with suppress(ValueError):
            dates = _dates(dict(zip(order, fields, strict=True)), today, sign)
            found.add(next(dates, None))
    return sorted(day for day in found if day and weekdays <= {day.weekday()})


def _dates(fields: dict[str, str], today: date, sign: int) -> Iterator[date]:
    """Yield the dates that have these fields, the nearest first. Raises ValueError if a word does not fit its field."""
    day = int(ordinal[1] if (ordinal := _ORDINAL.fullmatch(fields["d"])) else fields["d"])
    month = (month_number(fields["m"]) or int(fields["m"])) if "m" in fields else None
    if year := fields.get("y"):
        if len(year) in (2, 4):
            century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
            yield date(century + int(year), month or 0, day)
        return
    for steps in range(9):  # 29 February can be eight years away
        with suppress(ValueError):
            if month is None:
                found = (today + relativedelta(months=sign * steps)).replace(day=day)
            else:
                found = date(today.year + sign * steps, month, day)
            if (found - today).days * sign >= 0:
                yield found
