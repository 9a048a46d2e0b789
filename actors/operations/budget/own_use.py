"""The operator's own part in a subscription's quota, worked out from their transcripts."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate

from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.views import query_views
from fleetlog.events.budget import WINDOW_LENGTHS, QuotaUseEstimated
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.budget.quota import STALE_AFTER, QuotaReading, QuotaState
from fleetlog.events.runs import DEFAULT_ACCOUNT
from fleetlog.projections.budget import QuotaPoint
from fleetlog.projections.transcripts import QuotaUse, QuotaUseQuery

_WEEK = WINDOW_LENGTHS["seven_day"]
_LEAST_USD = 1.0  # seen in a window, below which its percents say too little of what a dollar uses
# Use that no transcript has makes the rate too high. Work with more room than this runs, and brings a real reading.
_MOST_POINTS = 15
_ESTIMATED = "claude"  # Codex's transcripts have readings


class _RunningUse:
    """Running totals of one backend's notional cost, from which that of any period is read."""

    def __init__(self, uses: Sequence[QuotaUse], backend: str) -> None:
        own = [each for each in uses if each.backend == backend]
        self._times = [each.time for each in own]
        self._own = [0.0, *accumulate(each.own_usd for each in own)]
        self._fleet = [0.0, *accumulate(each.fleet_usd for each in own)]
        self.last_own = max((each.time for each in own if each.own_usd), default=None)

    def between(self, start: datetime, end: datetime) -> tuple[float, float]:
        """Return what the operator used, and what the fleet did."""
        first, last = bisect_right(self._times, start), bisect_right(self._times, end)
        return self._own[last] - self._own[first], self._fleet[last] - self._fleet[first]


def with_own_shares(fleet: OpenInstance, points: list[QuotaPoint]) -> list[QuotaPoint]:
    """Add to each reading the operator's share of it, which is their share of the window's notional cost."""
    uses = query_views(fleet, QuotaUseQuery(fleet.now() - 2 * _WEEK)) if points else []
    running = {backend: _RunningUse(uses, backend) for backend in {each.backend for each in uses}}

    def shared(point: QuotaPoint) -> QuotaPoint:
        if not (point.resets_at and point.account == DEFAULT_ACCOUNT and point.backend in running):
            return point
        own, fleets = running[point.backend].between(point.resets_at - WINDOW_LENGTHS[point.window], point.time)
        return replace(point, own_utilization=round(point.utilization * own / (own + fleets), 3) if own else 0.0)

    return list(map(shared, points))


def record_estimates(caller: Caller) -> None:
    """Estimate how far the operator's use since the last readings has moved Claude's windows."""
    folds = StateTracker(caller.log)
    quota, now = folds.add(QuotaState()), caller.now()
    if not (readings := [each for each in quota.unexpired(ModelAccount(_ESTIMATED), now) if not each.model]):
        return
    use = _RunningUse(query_views(caller, QuotaUseQuery(now - _WEEK - timedelta(days=1))), _ESTIMATED)
    estimates = [found for reading in readings if (found := _estimate(reading, use, now))]
    folds.decide(lambda: [each for each in estimates if each not in quota.estimates.values()], caller.by)


def _estimate(reading: QuotaReading, use: _RunningUse, now: datetime) -> QuotaUseEstimated | None:
    if not (reading.resets_at and use.last_own and reading.time < use.last_own <= now < use.last_own + STALE_AFTER):
        return None
    seen = sum(use.between(reading.resets_at - WINDOW_LENGTHS[reading.window], reading.time))
    if seen < _LEAST_USD or not 0 < reading.utilization < 100:
        return None
    added = min(use.between(reading.time, now)[0] * reading.utilization / seen, _MOST_POINTS)
    return QuotaUseEstimated(
        backend=_ESTIMATED,
        window=reading.window,
        utilization=round(min(reading.utilization + added, 100), 1),
        read_at=reading.time,
        until=use.last_own + STALE_AFTER,
    )
