"""The quota over time: every reading, and the spans in which the gate held work back."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.events.budget import BackendParked, BackendUnparked, BudgetVerdictRecorded, QuotaReadingRecorded, Window
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import EventLog
from fleetlog.projections.view import ViewDatabase, ViewDefinition, ViewQuery

PARKED = "parked"

_TABLES = """
create table readings (
    seq bigint, time timestamp, backend varchar, "window" varchar, utilization double, resets_at timestamp
);
create table verdicts (
    seq bigint, time timestamp, backend varchar, tier varchar, allowed boolean, enforced boolean, reason varchar
);
create table parkings (seq bigint, time timestamp, backend varchar, until timestamp);
"""

# A span lasts until the verdict on its tier changes, so consecutive refusals are one span.
_SPANS = f"""
with turns as (
    from verdicts qualify allowed is distinct from lag(allowed) over (partition by backend, tier order by seq)
), spans as (
    select backend, tier, time as start,
        coalesce(lead(time) over (partition by backend, tier order by seq), $now) as stop
    from turns qualify not allowed
    union all
    select backend, '{PARKED}', time, least(until, lead(time) over (partition by backend order by seq)) from parkings
)
from spans where stop > $since and stop > start order by start
"""


def _update(db: ViewDatabase, _log: EventLog, records: Sequence[Record]) -> None:
    readings, verdicts, parkings = [], [], []
    for record in records:
        position = {"seq": record.seq, "time": record.time}
        match event := record.event:
            case QuotaReadingRecorded():
                readings.append(position | asdict(event))
            case BudgetVerdictRecorded():
                columns = ("backend", "tier", "allowed", "enforced", "reason")
                verdicts.append(position | {name: getattr(event, name) for name in columns})
            case BackendParked() | BackendUnparked():
                parkings.append(position | {"backend": event.backend, "until": getattr(event, "until", record.time)})
    db.insert("readings", readings)
    db.insert("verdicts", verdicts)
    db.insert("parkings", parkings)


QUOTA = ViewDefinition(_TABLES, _update)


class QuotaPoint(Struct, frozen=True):
    """One quota reading of a backend's window."""

    time: datetime
    backend: str
    window: Window
    utilization: float
    resets_at: datetime | None


class BudgetBlockedPeriod(Struct, frozen=True):
    """A period in which one tier of work was blocked on a backend."""

    backend: str
    tier: str  # or PARKED, which blocks every tier
    start: datetime
    stop: datetime


class QuotaHistory(Struct, frozen=True):
    """The readings and the blocked periods that the budget chart shows."""

    readings: list[QuotaPoint]
    blocked: list[BudgetBlockedPeriod]


class QuotaHistoryQuery(ViewQuery[QuotaHistory], frozen=True):
    """A query for the quota history since a time."""

    since: datetime
    now: datetime

    def answer(self, db: ViewDatabase) -> QuotaHistory:
        sql = "select * exclude (seq) from readings where time >= $since order by seq"
        readings = db.select(QuotaPoint, sql, {"since": self.since})
        return QuotaHistory(readings, db.select(BudgetBlockedPeriod, _SPANS, asdict(self)))
