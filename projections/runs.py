"""Every run, with its outcome and cost."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.events.event import Record
from fleetlog.events.log.protocol import EventLog
from fleetlog.events.runs import RunFinished, RunStarted
from fleetlog.projections.view import ViewDatabase, ViewDefinition, ViewQuery

_TABLES = """
create table run_starts (
    id varchar, seq bigint, started timestamp, agent varchar, trigger bigint, task varchar, runner varchar,
    model varchar
);
create table run_ends (
    id varchar, finished timestamp, outcome varchar, model varchar, cost_usd double, input_tokens bigint,
    cached_tokens bigint, output_tokens bigint, end_seq bigint, drained boolean
);
create view runs as
select id, seq, agent, trigger, task, runner, coalesce(ends.model, starts.model) as model, started, finished,
    coalesce(outcome, 'running') as outcome, cost_usd, input_tokens, cached_tokens, output_tokens
from run_starts as starts left join run_ends as ends using (id);
"""


def _update(db: ViewDatabase, _log: EventLog, records: Sequence[Record]) -> None:
    starts, ends = [], []
    for record in records:
        if isinstance(event := record.event, RunStarted):
            columns = {name: getattr(event, name) for name in ("agent", "trigger", "task", "runner", "model")}
            starts.append({"id": event.run, "seq": record.seq, "started": record.time, **columns})
        elif isinstance(event, RunFinished):
            columns = {"outcome": event.outcome, "model": event.model, "drained": event.drained, **asdict(event.usage)}
            ends.append({"id": event.run, "finished": record.time, "end_seq": record.seq, **columns})
    db.insert("run_starts", starts)
    db.insert("run_ends", ends)


RUNS = ViewDefinition(_TABLES, _update)


class RunRow(Struct, frozen=True):
    """One run, with its outcome and usage."""

    id: str
    agent: str
    outcome: str
    cost_usd: float | None
    seq: int
    trigger: int
    task: str | None
    runner: str
    model: str | None
    started: datetime
    finished: datetime | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None


class RunsQuery(ViewQuery[list[RunRow]], frozen=True):
    """A query for runs, the newest first."""

    limit: int | None = None
    agent: str | None = None
    task: str | None = None
    outcome: str | None = None
    since: datetime | None = None

    def answer(self, db: ViewDatabase) -> list[RunRow]:
        sql = """
            from runs
            where ($agent is null or agent = $agent) and ($task is null or task = $task)
                and ($outcome is null or outcome = $outcome) and ($since is null or started >= $since)
            order by seq desc limit $limit
        """
        return db.select(RunRow, sql, asdict(self))


class AgentRunTotals(Struct, frozen=True):
    """The number and the cost of one agent's runs in a period."""

    agent: str
    runs: int
    failed: int
    cost_usd: float | None


class AgentActivityQuery(ViewQuery[list[AgentRunTotals]], frozen=True):
    """A query for each agent's activity since a time, as of the seq `through`."""

    since: datetime
    through: int

    def answer(self, db: ViewDatabase) -> list[AgentRunTotals]:
        sql = """
            select agent, count(*) as runs, count(*) filter (outcome not in ('ok', 'stopped')) as failed,
                sum(cost_usd) as cost_usd
            from run_starts left join (from run_ends where end_seq <= $through) using (id)
            where started >= $since and seq <= $through group by agent
        """
        return db.select(AgentRunTotals, sql, asdict(self))
