"""Times as people type them: a day, a time of day, both, or a distance from now.

Every word must be understood. A text is read in each way that the grammar allows, and refused if those differ.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from typing import Literal

from dateutil.relativedelta import relativedelta

from fleetlog.events.duration import comma_readings, months_and_seconds
from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.clock import clock_readings, split_part_of_day, usual_time
from fleetlog.events.rules.parsing.days import day_readings, month_number

_YEARS = range(1970, 2200)
_LAST_MINUTE = timedelta(hours=23, minutes=59)
_HALF_A_DAY = timedelta(hours=12)
_DISTANCE = re.compile(
    r"(?:(?P<ahead>in |\+ ?|after |(?:the )?next )|(?P<back>-|(?:the )?(?:last|past) ))?"
    r"(?P<length>.+?)(?:(?P<ago> ago)|(?P<later> from now| later))?"
)
_OFFSET = r"(?:utc|gmt)? ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?(?: \(?[a-z]{3,4}\)?)??"
_ZONE_NAME = re.compile(r"[a-z][sd]t|(?:a[ceukw]|nz|[cew]e)[sd]t|[cew]et|[pmce]t|msk|sast|hkt|sgt")
_SPELLINGS = {
    r"^(?:until|till|since|for) ": "",
    r",(?!\d)|(?<=\d)t(?=\d)": " ",
    r"\btonight\b": "today night",
    r"\blast (?=night|evening)": "yesterday ",
    r"\bthis (?=morning|afternoon|evening)": "today ",
}


class AmbiguousTime(Refused):
    """A refusal of a text that could mean several times."""


def parse_time(typed: str, now: datetime, zone: tzinfo, lean: Literal["past", "future"]) -> datetime:
    """Parse a typed time, and return it in UTC.

    `lean` says whether `2h`, `09:00` or `friday` is in the past or the future. A time with no offset is in `zone`.
    """
    text = " ".join(typed.lower().split())
    sign = 1 if lean == "future" else -1
    local = now.astimezone(zone)
    if len(text) <= 100:
        readings = _readings(text, local, sign)
        if len(readings) == 1:
            return readings[0]
        if readings:
            choices = " or ".join(f"{reading.astimezone(zone):%Y-%m-%d %H:%M}" for reading in readings)
            raise AmbiguousTime(f"{typed!r} is ambiguous: it could be {choices}. Write the one that you mean.")
        _refuse_near_miss(text, local, sign)
    raise Refused(
        f"{typed[:100]!r} is not a time. Write one such as tomorrow at 9, friday 5pm, in 2 hours or 2027-01-31 09:00."
    )


def _refuse_near_miss(text: str, now: datetime, sign: int) -> None:
    if choices := comma_readings(text):
        raise AmbiguousTime(f"{text!r} is ambiguous: it could be {choices}. Write the one that you mean.")
    start, _, last = text.rpartition(" ")
    if _ZONE_NAME.fullmatch(last) and _readings(start, now, sign):
        raise AmbiguousTime(f"The zone {last.upper()} is ambiguous. Give an offset such as -05:00, or leave it out.")
    if re.fullmatch(r"\d{4}-(?:0\d|1[0-2])", text) or month_number(re.sub(r" \d{4}$", "", text)):
        raise Refused(f"{text!r} names a month and no day. Add the day.")


def _readings(text: str, now: datetime, sign: int) -> list[datetime]:
    """Return each time that a text could mean, in UTC. `now` is in the local zone."""
    for pattern, plain in _SPELLINGS.items():
        text = " ".join(re.sub(pattern, plain, text).split())
    with suppress(ValueError, ArithmeticError):
        found = _distances(text, now, sign) or [*_days_and_clocks(text, now, sign)]
        return sorted({each.astimezone(UTC) for each in found if each.year in _YEARS})
    return []


def _distances(text: str, now: datetime, sign: int) -> list[datetime]:
    """Read `now`, a Unix time, `2h`, `in an hour` and `3 days ago`."""
    if text in ("now", "right now"):
        return [now]
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return [datetime.fromtimestamp(float(text), UTC)]
    if not (found := _DISTANCE.fullmatch(text)):
        return []
    is_ahead = bool(found["ahead"] or found["later"])
    is_back = bool(found["back"] or found["ago"])
    written = found["length"]
    if written in ("hour", "minute") and (is_ahead or is_back):
        written = f"1 {written}"
    clocks = []
    if split := re.fullmatch(r"(\d\d?)h(\d\d)", written):
        # 17h30 is a time of day in much of Europe, and 1h30 is more often a length.
        clocks = [] if is_ahead or is_back else [*_days_and_clocks(f"{split[1]}:{split[2]}", now, sign)]
        if clocks and len(clock_readings(written)) == 1:
            return clocks
        written += "m"
    if not (length := months_and_seconds(written)) or (is_ahead and is_back):
        return []
    if is_ahead or is_back:
        sign = 1 if is_ahead else -1
    # Months follow the local calendar, and shorter units the clock that daylight saving does not move.
    months, seconds = length
    start = now + relativedelta(months=months * sign) if months else now
    return [start.astimezone(UTC) + timedelta(seconds=seconds * sign), *clocks]


def _days_and_clocks(text: str, now: datetime, sign: int) -> Iterator[datetime]:
    """Take each run of words in turn as the time of day, and the rest as the day."""
    text, part = split_part_of_day(text)
    if text or part:
        yield from _whole_days(text, part, now, sign)
    words = text.split()
    for start in range(len(words)):
        for end in range(start + 1, min(start + 6, len(words)) + 1):
            day = " ".join(words[:start] + words[end:])
            clock, zone = _split_zone(" ".join(words[start:end]), now)
            if clock.isdecimal() and not _may_be_clock(clock, day, part, is_last=end == len(words)):
                continue
            for since_midnight in clock_readings(clock, part):
                for found in _on_day(day, since_midnight, now.astimezone(zone), sign):
                    yield found
                    # In the afternoon, "today at 9" may well mean the evening.
                    is_loose = not part and re.fullmatch(r"(?:at )?(?:[7-9]|1[01])", clock)
                    if is_loose and sign > 0 and found < now < found + _HALF_A_DAY:
                        yield found + _HALF_A_DAY


def _whole_days(day: str, part: str | None, now: datetime, sign: int) -> Iterator[datetime]:
    """Read a day that has no time of day: as its start, its end or the usual time of its part."""
    if not part:
        yield from _on_day(day, _LAST_MINUTE if re.search(r"\bend\b", day) else timedelta(0), now, sign)
        return
    for found in _on_day(day, usual_time(part), now, sign):
        has_begun = sign > 0 and part in ("evening", "night") and found < now and found.date() == now.date()
        yield found.replace(hour=23, minute=59) if has_begun else found


def _may_be_clock(number: str, day: str, part: str | None, *, is_last: bool) -> bool:
    """Return whether a bare number can be a time of day, as in `monday 9`, and not a day or a year."""
    if len(number) > 2:
        return is_last and bool(re.search(r"\d{4}|^\D+$", day))
    return bool(is_last and (day or part)) or bool(part and day in ("today", "tomorrow", "yesterday"))


def _split_zone(clock: str, now: datetime) -> tuple[str, tzinfo | None]:
    """Return a time of day without the zone at its end, and that zone or else the local one."""
    found = re.fullmatch(rf"(?P<clock>.+?) ?(?:{_OFFSET}|(?P<name>utc|gmt|z|{_local_zone_names(now)}))", clock)
    # 9-10 and 25-12 have no offset.
    if not found or (found["sign"] and re.fullmatch(r"(?:at )?\d\d?[+-].*", clock)):
        return clock, now.tzinfo
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        if offset > timedelta(hours=14):
            return clock, now.tzinfo
        return found["clock"], timezone(offset if found["sign"] == "+" else -offset)
    return found["clock"], UTC if found["name"] in ("utc", "gmt", "z") else now.tzinfo


def _local_zone_names(now: datetime) -> str:
    """Return a pattern for the local zone's names, in summer and in winter."""
    names = ((now + timedelta(days)).tzname() or "utc" for days in (0, 120, 240))
    return "|".join(re.escape(name.lower()) for name in names)


def _on_day(day: str, since_midnight: timedelta, now: datetime, sign: int) -> Iterator[datetime]:
    """Yield a time of day on each day that a text could mean. With no day, it is the nearest such time."""
    today = now.date()
    any_day = tuple(today + timedelta(sign * days) for days in (-1, 0, 1, 2))
    for choices in day_readings(day, today, sign) if day else [any_day]:
        times = [datetime.combine(each, time(), now.tzinfo) + since_midnight for each in choices]
        yield next((each for each in times if (each.timestamp() - now.timestamp()) * sign >= 0), times[0])


def format_local(time: datetime, zone: tzinfo) -> str:
    """Format a time in a zone, to the second."""
    return time.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")


def format_resolved(time: datetime, zone: tzinfo) -> str:
    """Format a time with its weekday and zone, for someone to check that it is the one they typed."""
    return time.astimezone(zone).strftime("%a %Y-%m-%d %H:%M:%S %Z")
