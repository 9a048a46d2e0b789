"""The forecast of a week's quota usage."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.events.budget import WINDOW_LENGTHS

_RECENT = timedelta(hours=24)


class UsageForecast(Struct, frozen=True):
    """The point at which a forecast ends: the cap or the weekly reset, whichever comes first."""

    time: datetime  # when the cap is reached, or else the reset
    utilization: float
    reaches_cap: bool


def forecast(readings: Sequence[tuple[datetime, float]], reset: datetime, cap: float, now: datetime) -> UsageForecast:
    """Extrapolate a week's usage to the cap or the reset.

    The rate is measured from the last reading that is a day older than the latest or, if there is none, from the start
    of the week.
    """
    used = readings[-1][1]
    older = [(time, value) for time, value in readings if time <= readings[-1][0] - _RECENT]
    since, before = older[-1] if older else (reset - WINDOW_LENGTHS["seven_day"], 0.0)
    if used >= cap:
        return UsageForecast(now, used, reaches_cap=True)
    per_second = max(used - before, 0) / max((now - since).total_seconds(), 1)
    at_reset = used + per_second * (reset - now).total_seconds()
    if at_reset < cap:
        return UsageForecast(reset, at_reset, reaches_cap=False)
    return UsageForecast(now + timedelta(seconds=(cap - used) / per_second), cap, reaches_cap=True)
