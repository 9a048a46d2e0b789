"""The budget's history: the chart and the report."""

from datetime import datetime, timedelta
from typing import Literal, get_args

from msgspec.structs import asdict

from fleetlog.actors.operations.budget.own_use import with_own_shares
from fleetlog.actors.operations.budget.readings import known_backend
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.board import show_tasks
from fleetlog.actors.operations.views import OnProgress, query_views
from fleetlog.events.log.protocol import read_string
from fleetlog.events.text import Text
from fleetlog.events.transcripts import ME
from fleetlog.projections.budget import QuotaHistory, QuotaHistoryQuery
from fleetlog.projections.issues import IssueHistoriesQuery
from fleetlog.projections.spending import Grouping, SpendingQuery, SpendRow, Who


class SpendReportRow(SpendRow, frozen=True):
    """What one group spent, with a title if the group is a task or an issue."""

    title: str | None = None  # of a task or an issue


def quota_series(caller: Caller, backend: str | None = None, on_progress: OnProgress | None = None) -> QuotaHistory:
    """Return the quota readings of the last seven days, of one backend or all."""
    wanted = known_backend(backend) if backend else None
    now = caller.now()
    series = query_views(caller, QuotaHistoryQuery(now - timedelta(days=7), now), on_progress)
    return QuotaHistory(
        with_own_shares(caller, [point for point in series.readings if wanted in (None, point.backend)]),
        [span for span in series.blocked if wanted in (None, span.backend)],
    )


def budget_chart(fleet: OpenInstance, series: QuotaHistory, kind: Literal["png", "svg"] = "png") -> bytes:
    from fleetlog.projections.chart import draw

    return draw(series, fleet.settings.budget, fleet.now(), fleet.zone, kind)


def budget_report(
    caller: Caller,
    by: Grouping,
    since: datetime | None,
    until: datetime | None,
    on_progress: OnProgress | None = None,
    who: Who = "fleet",
) -> list[SpendReportRow]:
    if who != "fleet":
        caller.must_read_transcripts()
    query = SpendingQuery(by, caller.settings.timezone, since, until, caller.log.head_seq(), who)
    rows = query_views(caller, query, on_progress)
    keys = {row.key for row in rows}
    tasks = show_tasks(caller, keys) if by == "task" else []
    titles = {task.id: task.title for task in tasks}
    if by in ("task", "issue") and keys - titles.keys() - {"chat", "forks", ME}:
        issues = (issue for issue in query_views(caller, IssueHistoriesQuery(caller.now())) if issue.task in keys)
        titles |= {issue.task: read_string(caller.log, Text(issue.title)) for issue in issues}
    return [SpendReportRow(**asdict(row), title=titles.get(row.key)) for row in rows]


def budget_reports(
    caller: Caller,
    by: Grouping | None,
    since: str | None,
    until: str | None,
    on_progress: OnProgress | None = None,
    who: Who = "fleet",
) -> dict[Grouping, list[SpendReportRow]]:
    """Report the spending by one grouping or by each, between two times as they were typed."""
    start, stop = caller.past_period(since, until)
    every: tuple[Grouping, ...] = ("agent", "model", "project", "day") if who == "me" else get_args(Grouping)
    return {each: budget_report(caller, each, start, stop, on_progress, who) for each in ((by,) if by else every)}
