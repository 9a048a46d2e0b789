"""When a repeating task is next due, in wall-clock time in the instance's time zone."""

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
    """Return a typed repeat as it is stored, or refuse one that is neither a known name nor a valid cron line."""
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
    """Return the series' first time later than `after`. Times that were missed are skipped, not made up one by one."""
    if is_cron(repeat):
        times = (time.astimezone(UTC) for time in CronSim(repeat, after.astimezone(zone)))
    elif repeat == "hourly":
        return anchor + timedelta(hours=max((after - anchor) // timedelta(hours=1), 0) + 1)
    else:
        # Counted from the anchor each time, so that the 31st comes back after February.
        step = _NAMED[repeat]
        wall = anchor.astimezone(zone).replace(tzinfo=None, fold=0)
        surely_past = max((after - anchor).days // (366 * step.years + 31 * step.months + step.days) - 1, 1)
        times = (_wall_clock_to_utc(wall + step * steps, zone) for steps in count(surely_past))
    return next(time for time in times if time > after)


def _wall_clock_to_utc(wall: datetime, zone: tzinfo) -> datetime:
    """Convert a wall-clock time to UTC.

    When daylight saving changes, a repeated time means its first occurrence, and a skipped time the end of the gap.
    """
    while True:
        moment = wall.replace(tzinfo=zone).astimezone(UTC)
        if moment.astimezone(zone).replace(tzinfo=None) == wall:
            return moment
        wall += _MINUTE
