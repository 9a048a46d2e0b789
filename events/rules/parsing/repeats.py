"""Repeats as people type them: `every 2 weeks`, `weekdays at 9`, `monthly on the 1st`."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Literal

from msgspec import Struct

from fleetlog.events.duration import months_and_seconds
from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.clock import clock_readings, format_clock, split_part_of_day, usual_time
from fleetlog.events.rules.parsing.days import WEEKDAYS, month_number, weekday_number

Unit = Literal["minute", "hour", "day", "week", "month", "year"]

_SPELLINGS = {
    r"\bhourly\b": "every hour",
    r"\b(?:daily|everyday)\b": "every day",
    r"\bnightly\b": "every night",
    r"\b(?:bi-?weekly|fortnightly)\b": "every 2 weeks",
    r"\b(week|month|quarter|year)ly\b": r"every \1",
    r"\bannual(?:ly)?\b": "every year",
    r"\bhalf[ -]hour\b": "30 minutes",
    r"\bother (?=(?:mon|tue|wed|thu|fri|sat|sun)(?!th))": "2 weeks ",
    r"\bother\b": "2",
    r"\b(?:week|work|working |business )days?\b": "mon-fri",
    r"\bweekends?\b": "sat-sun",
    r" ?[-–] ?| (?:to|through|thru) ": "-",
    r",? and |, ?(?=\D)|, |(?<=[a-z]),| ?[&/] ?": " and ",
    r" and at ": " at ",
}
_FILLERS = ("every", "each", "once", "per", "on", "the", "of")
_NTH = {"first": 1, "1st": 1, "second": 2, "2nd": 2, "third": 3, "3rd": 3, "fourth": 4, "4th": 4}


class RepeatInterval(Struct, frozen=True):
    """The distance between the times of a series, such as 2 weeks."""

    count: int
    unit: Unit


class RepeatPhrase(Struct, frozen=True):
    """What a typed repeat says: how often and, if it names them, on which days and at which times."""

    interval: RepeatInterval
    days: str | None = None  # as the last three fields of a cron line
    clocks: tuple[timedelta, ...] = ()


def parse_repeat(typed: str) -> RepeatPhrase | None:
    """Parse a repeat in words, or return None unless every word is understood. An ambiguous hour is refused."""
    text = " ".join(typed.lower().split())
    if len(text) > 200:
        return None
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text)
    text, part = split_part_of_day(text)
    for rest, readings in _splits(text.split(), part):
        words = [word for word in rest if word not in _FILLERS]
        if not (found := _interval_and_days(words or (["day"] if part else []))):
            continue
        # In a series, midnight is the start of its day, as it is for cron.
        clocks = [sorted({timedelta(seconds=each.seconds) for each in choices}) for choices in readings]
        if doubtful := next((each for each in clocks if len(each) > 1), None):
            choices = " or ".join(map(format_clock, doubtful))
            raise Refused(f"{typed!r} is ambiguous: it could be at {choices}. Write the one that you mean.")
        if found[1] and any(choices[0].days for choices in readings):
            return None  # the small hours of Friday night are on another day than the one that is named
        return RepeatPhrase(*found, tuple(each[0] for each in clocks))
    return None


def _splits(words: list[str], part: str | None) -> Iterator[tuple[list[str], list[list[timedelta]]]]:
    """Yield each way to take the times of day out: the other words, and the readings of each time."""
    yield words, [[usual_time(part)]] if part else []
    for start in range(len(words)):
        for end in range(len(words), start, -1):
            if words[start].isdecimal() and end < len(words) and not words[start + 1].endswith(("am", "pm")):
                continue
            readings = [clock_readings(each, part) for each in " ".join(words[start:end]).split(" and ")]
            if all(readings):
                yield words[:start] + words[end:], readings


def _interval_and_days(words: list[str]) -> tuple[RepeatInterval, str | None] | None:
    if interval := _interval(words):
        return interval, None
    units: tuple[Unit, ...] = ("week", "month", "year")
    for unit in units:
        if days := _days(words, unit, is_implied=True):
            return RepeatInterval(1, unit), days
    for cut in range(1, len(words)):
        for how_often, when in ((words[:cut], words[cut:]), (words[cut:], words[:cut])):
            if (interval := _interval(how_often)) == RepeatInterval(1, "day"):  # "daily, mon-fri"
                interval = RepeatInterval(1, "week")
            if interval and (days := _days(when, interval.unit, is_implied=False)):
                return interval, days
    return None


def _interval(words: list[str]) -> RepeatInterval | None:
    text = " ".join(words)
    months, seconds = months_and_seconds(text) or months_and_seconds(f"1 {text}") or (0, 0)
    if months:
        if seconds:
            return None
        return RepeatInterval(months, "month") if months % 12 else RepeatInterval(months // 12, "year")
    lengths: dict[Unit, int] = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
    whole = (RepeatInterval(int(seconds // each), unit) for unit, each in lengths.items() if not seconds % each)
    return next(whole, None) if seconds else None


def _days(words: list[str], unit: Unit, *, is_implied: bool) -> str | None:
    """Return days of a week, a month or a year as cron's day, month and weekday, or None if the words name none."""
    listed = [word for word in words if word != "and"]
    if not listed:
        return None
    if unit == "week":
        spans = [_weekday_span(word) for word in listed]
        return f"* * {_weekday_field({day for span in spans for day in span})}" if all(spans) else None
    if unit == "month":
        return _days_of_month(listed, is_implied=is_implied)
    if unit == "year" and len(words) == 2:
        for name, day in (words, words[::-1]):
            if (month := month_number(name)) and (number := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)?", day)):
                return f"{int(number[1])} {month} *"
    return None


def _days_of_month(words: list[str], *, is_implied: bool) -> str | None:
    ordinals = [re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)", word) for word in words]
    if all(ordinals):
        return f"{','.join(str(int(each[1])) for each in ordinals if each)} * *"
    if is_implied:  # "every second monday" may also mean every other one
        return None
    match words:
        case ["last"] | ["last", "day"] | ["end"]:
            return "l * *"
        case ["first"] | ["first" | "1st", "day"] | ["start"]:
            return "1 * *"
        case [which, name] if (day := weekday_number(name)) is not None and (which in _NTH or which == "last"):
            return f"* * {(day + 1) % 7}{f'#{_NTH[which]}' if which in _NTH else 'l'}"
    return None


def _weekday_span(word: str) -> list[int]:
    """Return the days of `mondays` or of `fri-mon`, which may run over the week's end."""
    ends = [weekday_number(name.removesuffix("s")) for name in word.split("-")]
    first, last = ends[0], ends[-1]
    if first is None or last is None or len(ends) > 2:
        return []
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]


def _weekday_field(days: set[int]) -> str:
    return "mon-fri" if days == {0, 1, 2, 3, 4} else ",".join(WEEKDAYS[day][:3] for day in sorted(days))
