"""How a repeat is stored, and when it is next due, in wall-clock time in the instance's time zone."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from itertools import count
from typing import cast

from cronsim import CronSim, CronSimError
from dateutil.relativedelta import relativedelta

from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.rules.parsing.repeats import RepeatInterval, RepeatPhrase, Unit, parse_repeat

_NAMED = {
    "hourly": RepeatInterval(1, "hour"),
    "daily": RepeatInterval(1, "day"),
    "weekly": RepeatInterval(1, "week"),
    "biweekly": RepeatInterval(2, "week"),
    "monthly": RepeatInterval(1, "month"),
    "quarterly": RepeatInterval(3, "month"),
    "yearly": RepeatInterval(1, "year"),
}
_NAMES = {interval: name for name, interval in _NAMED.items()}
_MULTIPLES: tuple[tuple[Unit, Unit, int], ...] = (("minute", "hour", 60), ("day", "week", 7), ("month", "year", 12))
_CRON_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CRON_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MINUTE = timedelta(minutes=1)
_LONGEST: dict[Unit, timedelta] = {
    "minute": _MINUTE,
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=31),
    "year": timedelta(days=366),
}


def interval_of(repeat: str) -> RepeatInterval | None:
    """Return the interval of a stored repeat, which is a name, `every 3 days` or the like. A cron line has none."""
    if counted := re.fullmatch(r"every (\d+) (\w+?)s?", repeat):
        return RepeatInterval(int(counted[1]), cast(Unit, counted[2]))
    return _NAMED.get(repeat)


def stored_interval(interval: RepeatInterval) -> str:
    """Return an interval as it is stored: by its name, if it has one."""
    if interval.count > 100 * _LONGEST["year"] / _LONGEST[interval.unit]:
        raise Refused("The repeat is longer than 100 years. Give a shorter one.")
    for unit, larger, ratio in _MULTIPLES:
        if interval.unit == unit and not interval.count % ratio:
            interval = RepeatInterval(interval.count // ratio, larger)
    return _NAMES.get(interval) or f"every {interval.count} {interval.unit}{'s' * (interval.count > 1)}"


def longest_length(interval: RepeatInterval) -> timedelta:
    """Return how long an interval is, with each month and year at its longest."""
    return _LONGEST[interval.unit] * interval.count


def is_cron(repeat: str) -> bool:
    return interval_of(repeat) is None


def normalise(typed: str, now: datetime, due: datetime | None = None) -> str:
    """Return a typed repeat as it is stored, or refuse it. `now` is in the instance's zone.

    Days with no time of day take that of `due`, or else begin at midnight.
    """
    repeat = " ".join(typed.lower().split())
    repeat = _CRON_SHORTHANDS.get(repeat, repeat)
    if re.fullmatch(r"[\d*][\d*,/-]* [\d*][\d*,/-]*( \S+){3}", repeat):
        return _checked_cron(_with_weekdays_unwrapped(repeat), typed, now)
    if not (phrase := parse_repeat(repeat)):
        hint = did_you_mean(repeat, _NAMED) if re.fullmatch(r"[\w-]+", repeat) else ""
        raise Refused(
            f'{typed[:100]!r} is not a repeat.{hint} Write one such as daily, "every 2 weeks" or "weekdays at 9:30",'
            ' or the five fields of a cron line (minute, hour, day, month, weekday), such as "30 9 * * mon-fri".'
        )
    interval = phrase.interval
    if phrase.days or phrase.clocks:
        line = _checked_cron(_cron_line(phrase, typed, now, due), typed, now)
        if _is_stored_as_cron(phrase):
            return line
        if interval.unit in ("minute", "hour") or re.search(r"[,#l-]", line):
            raise Refused(f"One task cannot repeat {typed!r}. Add a task for each day or time, or give a cron line.")
    return stored_interval(interval)


def _is_stored_as_cron(phrase: RepeatPhrase) -> bool:
    """Return False where only an interval will do: one can skip weeks, and keeps the 31st in a shorter month."""
    if phrase.interval.count > 1:
        return False
    if not phrase.days:
        return phrase.interval.unit == "day"
    return len(phrase.clocks) > 1 or not re.fullmatch(r"\d+ \S+ \*", phrase.days)


def first_time(typed: str, now: datetime, due: datetime | None, start: datetime | None) -> datetime | None:
    """Return the first time, from `start` or else from now, of a repeat whose words name a day or a time of day.

    `now` and `due` are as for `normalise`.
    """
    phrase = parse_repeat(typed)
    if not (phrase and (phrase.days or phrase.clocks)):
        return None
    assert now.tzinfo
    after = start.replace(second=0, microsecond=0) - timedelta(seconds=1) if start else now
    return next_time(_cron_line(phrase, typed, now, due), after, after, now.tzinfo)


def _cron_line(phrase: RepeatPhrase, typed: str, now: datetime, due: datetime | None) -> str:
    """Return the cron line of a phrase's days and times, whatever its interval."""
    clocks = [divmod(clock.seconds // 60, 60) for clock in phrase.clocks]
    if not clocks:
        local = due.astimezone(now.tzinfo) if due else time()
        clocks = [(local.hour, local.minute)]
    hours, minutes = (sorted(set(each)) for each in zip(*clocks, strict=True))
    if len(hours) * len(minutes) > len(set(clocks)):
        raise Refused(f"One task cannot repeat {typed!r}, since the minutes differ. Add a task for each time.")
    return f"{','.join(map(str, minutes))} {','.join(map(str, hours))} {phrase.days or '* * *'}"


def _with_weekdays_unwrapped(line: str) -> str:
    """Spell out each range of weekdays that runs over the week's end, such as sat-sun, which cron does not take."""

    def spelled_out(span: re.Match[str]) -> str:
        first, last = (int(end) if end.isdecimal() else _CRON_DAYS.index(end) for end in span.groups())
        return span[0] if first <= last else ",".join(_CRON_DAYS[day % 7] for day in range(first, last + 8))

    start, _, weekdays = line.rpartition(" ")
    day = f"([0-6]|{'|'.join(_CRON_DAYS)})"
    return f"{start} " + re.sub(rf"\b{day}-{day}(?=,|$)", spelled_out, weekdays)


def _checked_cron(line: str, typed: str, now: datetime) -> str:
    try:
        next(CronSim(line, now))
    except CronSimError as error:
        raise Refused(f"The repeat {typed!r} is wrong: {str(error).lower()}. Correct that field.") from None
    except StopIteration:
        raise Refused(f"The repeat {typed!r} names a day that never comes. Correct its day or month.") from None
    return line


def next_time(repeat: str, anchor: datetime, after: datetime, zone: tzinfo) -> datetime:
    """Return the series' first time later than `after`. Times that were missed are skipped, not made up one by one."""
    if not (interval := interval_of(repeat)):
        times = (each.astimezone(UTC) for each in CronSim(repeat, after.astimezone(zone)))
        return next(each for each in times if each > after)
    length = longest_length(interval)
    passed = (after - anchor) // length
    if interval.unit in ("minute", "hour"):
        return anchor + length * (max(passed, 0) + 1)
    # Counted from the anchor each time, so that the 31st comes back after February.
    months = {"month": 1, "year": 12}.get(interval.unit, 0) * interval.count
    step = relativedelta(months=months) if months else relativedelta(days=length.days)
    wall = anchor.astimezone(zone).replace(tzinfo=None, fold=0)
    times = (_wall_clock_to_utc(wall + step * steps, zone) for steps in count(max(passed - 1, 1)))
    return next(each for each in times if each > after)


def _wall_clock_to_utc(wall: datetime, zone: tzinfo) -> datetime:
    """Convert a wall-clock time to UTC.

    When daylight saving changes, a repeated time means its first occurrence, and a skipped time the end of the gap.
    """
    while True:
        moment = wall.replace(tzinfo=zone).astimezone(UTC)
        if moment.astimezone(zone).replace(tzinfo=None) == wall:
            return moment
        wall += _MINUTE
