"""When a repeating task is next due, by the clock on the wall of the instance's time zone."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count

from cronsim import CronSim, CronSimError
from dateutil.relativedelta import relativedelta

from fleetlog.events.errors import Refused, did_you_mean

_NAMED = {
    "hourly": relativedelta(hours=1),
    "daily": relativedelta(days=1),
    "weekly": relativedelta(weeks=1),
    "biweekly": relativedelta(weeks=2),
    "monthly": relativedelta(months=1),
    "quarterly": relativedelta(months=3),
    "yearly": relativedelta(years=1),
}
_CRON_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_MINUTE = timedelta(minutes=1)


def is_cron(repeat: str) -> bool:
    return repeat not in _NAMED


def normalise(typed: str, now: datetime) -> str:
    """The repeat as it is stored."""
    repeat = " ".join(typed.lower().split())
    repeat = _CRON_SHORTHANDS.get(repeat, repeat)
    if not is_cron(repeat):
        return repeat
    if len(repeat.split()) != 5:
        hint = did_you_mean(repeat, _NAMED) if re.fullmatch(r"[\w-]+", repeat) else ""
        raise Refused(
            f"{typed!r} is not a repeat.{hint} Use {', '.join(_NAMED)},"
            ' or the five fields of a cron line (minute, hour, day, month, weekday), such as "30 9 * * mon-fri".'
        )
    try:
        next(CronSim(repeat, now))
    except CronSimError as error:
        raise Refused(f"The cron line {typed!r} is wrong: {str(error).lower()}. Correct that field.") from None
    except StopIteration:
        raise Refused(f"The cron line {typed!r} names a day that never comes. Correct its day or month.") from None
    return repeat


def next_time(repeat: str, anchor: datetime, after: datetime, zone: tzinfo) -> datetime:
    """The series' first time later than `after`. Those that were missed are not made up one by one."""
    if is_cron(repeat):
        times = (time.astimezone(UTC) for time in CronSim(repeat, after.astimezone(zone)))
    elif repeat == "hourly":
        return anchor + timedelta(hours=max((after - anchor) // timedelta(hours=1), 0) + 1)
    else:
        # Counted from the anchor each time, so that the 31st comes back after February.
        step, wall = _NAMED[repeat], anchor.astimezone(zone).replace(tzinfo=None, fold=0)
        surely_past = max((after - anchor).days // (366 * step.years + 31 * step.months + step.days) - 1, 1)
        times = (_on_the_wall(wall + step * steps, zone) for steps in count(surely_past))
    return next(time for time in times if time > after)


def _on_the_wall(wall: datetime, zone: tzinfo) -> datetime:
    """A time that comes twice counts the first time, and one that the clocks jump over comes as they land."""
    while (moment := wall.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone).replace(tzinfo=None) != wall:
        wall += _MINUTE
    return moment
