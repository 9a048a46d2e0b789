"""Where each Linear issue's events are in the log, and how long it stood in each state."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from fleetlog.events.event import Record
from fleetlog.events.linear import IssueEdited, IssueEvent, IssueSeen, IssueStateChanged, IssueUnwatched
from fleetlog.events.log.protocol import EventLog
from fleetlog.projections.view import ViewDatabase, ViewDefinition, ViewQuery

_TABLES = """
create table issue_events (seq bigint, time timestamp, task varchar, identifier varchar, title varchar, state varchar);
create view issues as
select task, arg_max(identifier, seq) as identifier, arg_max(title, seq) as title,
    arg_max(state, seq) filter (state <> '') as state
from issue_events group by task;
"""


def _update(db: ViewDatabase, _log: EventLog, records: Sequence[Record]) -> None:
    rows = []
    for record in records:
        if isinstance(event := record.event, IssueEvent):
            row = {"seq": record.seq, "time": event.occurred_at or record.time, "task": event.task}
            row |= dict.fromkeys(("identifier", "title", "state"))
            if isinstance(event, IssueSeen | IssueEdited):
                row |= {"identifier": event.details.identifier, "title": event.details.title.ref}
            if isinstance(event, IssueSeen | IssueStateChanged | IssueUnwatched):
                row["state"] = "" if isinstance(event, IssueUnwatched) else event.state.name
            rows.append(row)
    db.insert("issue_events", rows)


ISSUES = ViewDefinition(_TABLES, _update)


class IssueHistory(Struct, frozen=True):
    """One issue's latest state, the seqs of its events, and its time in each state."""

    task: str
    identifier: str
    title: str  # a reference into the log
    state: str
    seqs: list[int]
    seconds_in: dict[str, float]  # each state, while the fleet watched the issue


class _IssueTimeInState(Struct):
    task: str
    state: str
    seconds: float


class _IssueRow(Struct):
    task: str
    identifier: str
    title: str
    state: str
    seqs: list[int]


class IssueHistoriesQuery(ViewQuery[list[IssueHistory]], frozen=True):
    """A query for the history of one issue, under any identifier that it has had, or of all issues."""

    now: datetime
    identifier: str | None = None

    def answer(self, db: ViewDatabase) -> list[IssueHistory]:
        chosen = "$name is null or task in (select task from issue_events where $name in (identifier, task))"
        known = f"""
            select issues.*, if($name is null, [], list(seq order by seq)) as seqs
            from issues join (select task, seq from issue_events) using (task) where {chosen} group by all
        """
        stays = f"""
            select task, state, sum(greatest(epoch(stop) - epoch(time), 0)) as seconds
            from (
                select *, coalesce(lead(time) over (partition by task order by seq), $now) as stop
                from issue_events where state is not null and ({chosen})
            )
            where state <> '' group by all order by min(seq)
        """
        seconds: dict[str, dict[str, float]] = {}
        for stay in db.select(_IssueTimeInState, stays, {"name": self.identifier, "now": self.now}):
            seconds.setdefault(stay.task, {})[stay.state] = stay.seconds
        rows = db.select(_IssueRow, known, {"name": self.identifier})
        return [IssueHistory(r.task, r.identifier, r.title, r.state, r.seqs, seconds.get(r.task, {})) for r in rows]
