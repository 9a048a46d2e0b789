"""The routes of what has happened: runs, their undo, searches and causes."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from fleetlog.actors.gateway.api.table import Count, Offset, RouteTable, Seq, WriteResult
from fleetlog.actors.operations.as_seen import ChangedMeanwhile
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.undoing import PlannedUndo, apply_undo, planning_undo
from fleetlog.actors.operations.memory.message_search import MessageHitPage, SearchScope, search_page
from fleetlog.actors.operations.replay.why import WhyExplanation, why
from fleetlog.actors.operations.runs.receipts import receipt, receipt_as_dict
from fleetlog.actors.operations.views import query_views
from fleetlog.events.rules.changes.undo_wording import with_staged_warning
from fleetlog.projections.runs import RunRow, RunsQuery

routes = RouteTable()


class UndoPreview(Struct, frozen=True):
    """What an undo would change."""

    undoes: str
    checkout: str
    diff: str
    left_alone: list[str]  # too large to have a copy


@routes.get("/api/runs")
def runs(
    caller: Caller,
    agent: str | None = None,
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100,
    task: str | None = None,
    outcome: str | None = None,
    since: str | None = None,
    until: str | None = None,
    before: Seq | None = None,
) -> list[RunRow]:
    """The runs, the newest first. The outcome `failed` selects all failed work."""
    return query_views(caller, runs_query(caller, agent, limit, task, outcome, since, until, before))


def runs_query(
    caller: Caller,
    agent: str | None,
    limit: int,
    task: str | None,
    outcome: str | None,
    since: str | None,
    until: str | None,
    before: int | None,
) -> RunsQuery:
    start, stop = caller.past_period(since, until)
    return RunsQuery(
        limit=limit,
        agent=caller.current_or_removed_agent(agent) if agent else None,
        task=task and task.strip().upper(),
        outcome=outcome,
        since=start,
        until=stop,
        before=before,
    )


@routes.get("/api/runs/{id}")
def run(caller: Caller, id: str) -> dict[str, Any]:
    """A run's receipt."""
    return receipt_as_dict(caller.log, receipt(caller, id))


@routes.get("/api/runs/{id}/undo")
def preview_undo(caller: Caller, id: str) -> UndoPreview:
    """What taking back a run, or an earlier undo, would change."""
    with planning_undo(caller, id) as planned:
        return UndoPreview(planned.undoes, str(planned.checkout), _shown_diff(caller, planned), planned.left_alone)


@routes.post("/api/runs/{id}/undo")
def undo(caller: Caller, id: str, diff: str | None = None) -> WriteResult:
    """Take back what a run changed in your files. Given the preview's `diff`, it does that or nothing."""
    with planning_undo(caller, id) as planned:
        if diff not in (None, _shown_diff(caller, planned)):
            raise ChangedMeanwhile("The files have changed meanwhile, so nothing was done. Read the new diff.")
        staged = apply_undo(caller, planned)
    notice = f"Undid {planned.undoes} in {planned.checkout}. `fleetlog undo {planned.name}` brings that back."
    return WriteResult(with_staged_warning(notice, staged), planned.name)


def _shown_diff(caller: Caller, planned: PlannedUndo) -> str:
    return caller.log.masker.mask(planned.edits.diff())


@routes.get("/api/search")
def search(
    caller: Caller,
    q: str,
    agent: str | None = None,
    private: bool = False,
    since: str | None = None,
    until: str | None = None,
    limit: Count = 20,
    offset: Offset = 0,
) -> MessageHitPage:
    """A page of the messages that match, the best first, and how many do."""
    return search_page(caller, q, SearchScope(agent, private), caller.past_period(since, until), limit, offset)


@routes.get("/api/why/{ref}")
def causes(caller: Caller, ref: str) -> WhyExplanation:
    """The chain of causes of an event, a run, a task, a workflow or an issue."""
    return why(caller, ref)
