"""What the fleet's runs and the operator's own sessions cost, by agent, task, issue, model, project or day."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from fleetlog.events.budget import EVERY_ACCOUNT
from fleetlog.events.money import format_cost, sum_known, total_cost
from fleetlog.events.runs import DEFAULT_ACCOUNT
from fleetlog.events.transcripts import ME, OWN_CLI
from fleetlog.projections.runs import LATEST
from fleetlog.projections.view import ViewDatabase, ViewQuery

Grouping = Literal["agent", "task", "issue", "model", "day", "project"]
Who = Literal["fleet", "me", "all"]

_KEYS: dict[Grouping, str] = {
    "agent": "agent",
    "task": "coalesce(charged_to, if(fork_of is null, 'chat', 'forks'))",
    "issue": "charged_to",
    "model": "coalesce(model, runner)",
    "project": "coalesce(project, 'unknown')",
    "day": "day",
}
_SOURCES = {
    "fleet": "select *, 1 as runs from counted_runs",
    # Each prompt of the operator's that was answered counts as a run.
    "me": f"""
        select '{OWN_CLI}' || cli as agent, '{ME}' as charged_to, cli as runner, project, time as counted,
            if(unlisted, model || ' (unlisted)', model) as model,
            time as finished, null::varchar as id, null::varchar as fork_of, follows_prompt::int as runs,
            false as failed, input_tokens, cached_tokens, output_tokens, cost_usd, billed_usd, estimated_usd
        from transcript_requests where seq <= $through
    """,
}
# Each run's share of its week's quota. A rise is the fleet's if a run was open from one reading to the next, or they
# are minutes apart. Readings are whole percents, so the week's rises are shared out by the runs' notional cost.
_SHARES = f"""
, busy as (
    select runner, account, seq,
        max(coalesce(finished, 'infinity')) over (partition by runner, account order by seq) as until
    from counted_runs
), peaks as (
    select seq, time, backend as runner, replace(account, '{EVERY_ACCOUNT}', '{DEFAULT_ACCOUNT}') as login,
        date_trunc('hour', resets_at + interval 30 minutes) as reset,
        max(utilization) over (partition by runner, login, reset order by seq) as peak
    from readings where "window" = 'seven_day' and model is null and resets_at is not null and seq <= $through
), rises as (
    select *, peak - lag(peak) over week as rise,
        if(time - lag(time) over week < interval 5 minutes, seq, lag(seq) over week) as since_seq
    from peaks window week as (partition by runner, login, reset order by seq)
), weeks as (
    select rises.runner, login as account, reset, sum(rise) filter (until >= time) as used
    from rises asof left join busy on rises.runner = busy.runner and login = account and since_seq >= busy.seq
    group by all
), shares as (
    select id, used * (cost_usd - coalesce(billed_usd, 0))
        / nullif(sum(cost_usd - coalesce(billed_usd, 0)) over (partition by runner, account, reset), 0) as quota_pct
    from counted_runs join weeks using (runner, account)
    where counted <= reset and counted > reset - interval 7 days
    qualify reset = min(reset) over (partition by id)
)
"""


class SpendRow(Struct, frozen=True):
    """The runs, tokens and cost of one group."""

    key: str
    runs: int
    failed: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    runs_without_cost: int  # runs whose runner reported no cost, so that `cost_usd` leaves them out
    cached_tokens: int | None  # of the input
    billed_usd: float | None  # of the cost. A subscription covers the rest, unless it is from before format 2
    estimated_usd: float | None  # of the cost
    weekly_quota_pct: float | None  # an estimate, for a task or an issue

    @property
    def cost(self) -> str:
        return format_cost(self.cost_usd, self.billed_usd, self.estimated_usd)


def total_of(rows: Sequence[SpendRow]) -> SpendRow:
    """Return the row of all these groups together."""
    costs = total_cost(rows)
    others = (name for name in SpendRow.__struct_fields__[1:] if name not in costs)
    sums: dict[str, Any] = {**costs, **{name: sum_known(getattr(row, name) for row in rows) for name in others}}
    counts = {name: sums[name] or 0 for name in ("runs", "failed", "runs_without_cost")}
    return SpendRow("total", **{name: each and round(each, 9) for name, each in sums.items()} | counts)


class SpendingQuery(ViewQuery[list[SpendRow]], frozen=True):
    """A query for spending by group: days in order, and other groups with the most expensive first.

    As for the caps, a run counts at its end or, while it is open, at its latest charge.
    """

    by: Grouping
    timezone: str
    since: datetime | None = None
    until: datetime | None = None
    through: int = LATEST  # a seq
    who: Who = "fleet"

    def answer(self, db: ViewDatabase) -> list[SpendRow]:
        values: dict[str, object] = {"since": self.since, "until": self.until, "through": self.through}
        more_tables, joins, share = "", "", "null"
        if self.by == "day":
            values |= self._days(db)
            more_tables = ", days as (select unnest($days::varchar[]) as day, unnest($midnights::double[]) as midnight)"
            joins = "asof join days on epoch(counted) >= midnight"
        elif self.by in ("task", "issue"):
            more_tables, joins, share = _SHARES, "left join shares using (id)", "round(sum(quota_pct), 3)"
        spent = " union all by name ".join(f"({sql})" for who, sql in _SOURCES.items() if self.who in (who, "all"))
        sql = f"""
            with counted_runs as (from runs_through($through)) {more_tables}
            select {_KEYS[self.by]} as key, sum(runs) as runs, count(*) filter (each.failed) as failed,
                sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
                round(sum(cost_usd), 9) as cost_usd,
                count(*) filter (each.cost_usd is null and finished is not null) as runs_without_cost,
                sum(cached_tokens) as cached_tokens,
                -- A transcript may not say how it was paid for, and then its cost must not pass for notional.
                if(bool_or(charged_to = '{ME}' and each.billed_usd is null), null, round(sum(billed_usd), 9))
                    as billed_usd,
                round(sum(estimated_usd), 9) as estimated_usd, {share} as weekly_quota_pct
            from ({spent}) as each {joins}
            where ($since is null or counted >= $since) and ($until is null or counted < $until)
                {"and charged_to in (select task from issues)" if self.by == "issue" else ""}
            group by key order by {"" if self.by == "day" else "sum(each.cost_usd) desc nulls last,"} key
        """
        return db.select(SpendRow, sql, values)

    def _days(self, db: ViewDatabase) -> dict[str, object]:
        """Place each midnight, since DuckDB knows time zones only through an extension."""
        times = {"fleet": "select counted from runs", "me": "select time as counted from transcript_requests"}
        chosen = " union all ".join(sql for who, sql in times.items() if self.who in (who, "all"))
        first, last = db.value(f"select (min(counted), max(counted)) from ({chosen})")
        dates = [first.date() + timedelta(days) for days in range(-1, (last - first).days + 3)] if first else []
        midnights = [datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(self.timezone)) for day in dates]
        return {"days": list(map(str, dates)), "midnights": [midnight.timestamp() for midnight in midnights]}
