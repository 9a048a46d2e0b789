"""What the runs cost, by agent, task, issue, model or day."""

from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from fleetlog.projections.view import ViewDatabase, ViewQuery

Grouping = Literal["agent", "task", "issue", "model", "day"]

_KEYS: dict[Grouping, str] = {
    "agent": "agent",
    "task": "coalesce(task, 'chat')",
    "issue": "task",
    "model": "coalesce(model, runner)",
    "day": "day",
}


class SpendRow(Struct, frozen=True):
    """The runs, tokens and cost of one group."""

    key: str
    runs: int
    failed: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    runs_without_cost: int  # runs whose runner reported no cost, so that `cost_usd` leaves them out


class SpendingQuery(ViewQuery[list[SpendRow]], frozen=True):
    """A query for spending by group: days in order, and other groups with the most expensive first.

    A run counts on the day that it ended, as it does for the caps.
    """

    by: Grouping
    timezone: str
    since: datetime | None = None
    until: datetime | None = None

    def answer(self, db: ViewDatabase) -> list[SpendRow]:
        first, last = db.value("select (min(finished), max(finished)) from run_ends")
        if first is None:
            return []
        # Python places each midnight, since DuckDB knows time zones only through an extension.
        dates = [first.date() + timedelta(days) for days in range(-1, (last - first).days + 3)]
        midnights = [datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(self.timezone)) for day in dates]
        sql = f"""
            with days as (select unnest($days) as day, unnest($midnights) as midnight)
            select {_KEYS[self.by]} as key, count(*) as runs,
                count(*) filter (outcome not in ('ok', 'stopped')) as failed,
                sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
                round(sum(cost_usd), 9) as cost_usd, count(*) filter (runs.cost_usd is null) as runs_without_cost
            from runs asof join days on epoch(finished) >= midnight
            where ($since is null or finished >= $since) and ($until is null or finished < $until)
                {"and task in (select task from issues)" if self.by == "issue" else ""}
            group by key order by {"" if self.by == "day" else "sum(runs.cost_usd) desc nulls last,"} key
        """
        days = {"days": list(map(str, dates)), "midnights": [midnight.timestamp() for midnight in midnights]}
        return db.select(SpendRow, sql, {**days, "since": self.since, "until": self.until})
