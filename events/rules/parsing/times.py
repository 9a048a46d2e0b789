"""Times as people type them: ISO, a date in words, or relative to now."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

from dateutil.relativedelta import relativedelta

from fleetlog.events.duration import Duration
from fleetlog.events.errors import Refused

_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_UNITS = re.compile(r"(?<=[\d ])(?:(w)eeks?|(d)ays?|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?)\b")
_YEARS = range(1970, 2200)


def parse_time(typed: str, now: datetime, zone: tzinfo, lean: Literal["past", "future"]) -> datetime:
    """Parse a typed time, and return it in UTC.

    `lean` says whether `2h`, `09:00` or `friday` is in the past or the future. A time with no offset is in `zone`.
    """
    text = " ".join(typed.lower().split())
    if len(text) <= 100:
        with suppress(ValueError, ArithmeticError):
            found = _parse_any(text, now, zone, 1 if lean == "future" else -1)
            if found.year in _YEARS:
                return found.astimezone(UTC)
    raise Refused(f"{typed[:100]!r} is not a time. Write one such as 2027-01-31, 2027-01-31 09:00, 2h or tomorrow.")


def _parse_any(text: str, now: datetime, zone: tzinfo, sign: int) -> datetime:
    if text == "now":
        return now
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    if relative := re.fullmatch(r"(in |\+)?(-)?(.*?)( ago)?", text):
        with suppress(ValueError):
            length = Duration.parse(_UNITS.sub(lambda unit: unit[unit.lastindex or 0], relative[3]))
            if relative[1]:  # "in 2h" or "+2h"
                return now + length
            if relative[2] or relative[4]:  # "-2h" or "2h ago"
                return now - length
            return now + length * sign
    today = now.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None, fold=0)
    word, _, rest = text.partition(" ")
    if word in _DAYS:
        day = today + timedelta(days=_DAYS[word])
        return _with_zone(_parse_date(rest, day, now, zone) if rest else day, zone)
    found = _parse_date(text, today, now, zone)
    early, late = (_parse_date(text, today.replace(2000, month, day), now, zone) for month, day in ((1, 3), (7, 24)))
    if early.month == late.month and early.day != late.day:
        raise Refused(f"{text!r} names a month and no day. Add the day.")
    if (_with_zone(found, zone) - now) * sign < timedelta(0):
        # A time that leaves out its day, week or year means the nearest one in the direction of `sign`.
        for step in (relativedelta(days=sign), relativedelta(weeks=sign), relativedelta(years=sign)):
            if (other := _parse_date(text, today + step, now, zone)) != found:
                is_today = found.date() == today.date() and not step.days % 7
                return _with_zone(found if is_today else other, zone)
    return _with_zone(found, zone)


def _parse_date(text: str, day: datetime, now: datetime, zone: tzinfo) -> datetime:
    """Parse a date or a time of day, taking whatever it leaves out from `day`."""
    from dateutil import parser  # slow to load, and most commands only print times

    if not text or (text.isdecimal() and len(text) != 8):
        raise ValueError(text)

    def named_zone(name: str | None, offset_s: int | None) -> tzinfo | None:
        if offset_s is not None:
            return timezone(timedelta(seconds=offset_s))
        if name and name != now.astimezone(zone).tzname():
            raise Refused(f"The zone {name} in {text!r} is ambiguous. Give an offset such as -05:00, or leave it out.")
        return None

    # dateutil reads UTC+2 the POSIX way, as two hours behind.
    normalised = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text.upper())
    orders = [(False, True)] if re.match(r"\d{4}", text) else [(False, False), (True, False), (False, True)]
    readings = {
        parser.parse(normalised, default=day, dayfirst=day_first, yearfirst=year_first, tzinfos=named_zone)
        for day_first, year_first in orders
    }
    if len(readings) > 1:
        choices = " or ".join(sorted({f"{reading:%Y-%m-%d}" for reading in readings}))
        raise Refused(f"The date {text!r} is ambiguous: it could be {choices}. Write it in that form.")
    return readings.pop()


def _with_zone(time: datetime, zone: tzinfo) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=zone)


def format_local(time: datetime, zone: tzinfo) -> str:
    """Format a time in a zone, to the second."""
    return time.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")
