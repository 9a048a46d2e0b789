"""The list of runs, a run's page, and search."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.actors.gateway.api import history
from fleetlog.actors.gateway.api.table import Offset, RouteTable, Seq
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.memory.history_search import HistoryFilters, HistoryHit, search_history
from fleetlog.actors.operations.replay.timeline import TimelineEntry, timeline
from fleetlog.actors.operations.replay.why import WhyExplanation, why
from fleetlog.actors.operations.runs.receipts import receipt, usage_of
from fleetlog.actors.operations.runs.transcripts import imported_projects
from fleetlog.actors.operations.tasks.history import tasks_named
from fleetlog.actors.operations.tasks.known_projects import known_projects
from fleetlog.actors.operations.transcripts.folders import folders_named
from fleetlog.actors.operations.views import query_views
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import read_string, record_at
from fleetlog.events.messages import MessageReceived, MessageReplied
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import Usage
from fleetlog.events.text import excerpt
from fleetlog.events.transcripts import ME, OWN_CLI
from fleetlog.projections.documents import DocumentKind
from fleetlog.projections.runs import RunRow, RunsCountQuery, RunsQuery

routes = RouteTable()

_RUNS_SHOWN = 50
_HITS_SHOWN = 20
_WORDS_MARKED = 10


class TitledRun(RunRow, frozen=True):
    """A run, with its task's title or the start of its message."""

    title: str


class RunsPage(Struct, frozen=True):
    """A page of the runs that match."""

    rows: list[TitledRun]
    total: int
    has_more: bool


class RunPage(Struct, frozen=True, kw_only=True):
    """One run, with its timeline and its causes."""

    run: str
    agent: str
    runner: str
    model: str | None
    mode: str | None
    task: str | None
    session: str | None
    trigger: int
    workdir: str
    commit: str | None
    outcome: str
    started: datetime
    seconds: float | None
    usage: Usage
    has_edits: bool
    scenes: list[TimelineEntry]
    why: WhyExplanation


class SearchHitCard(Struct, frozen=True, kw_only=True):
    """A hit, with where it lies."""

    seq: int
    time: datetime
    kind: DocumentKind
    subject: str | None
    agent: str | None
    role: str | None
    session: str | None  # of a message of the fleet's
    turn: int  # the seq of the message that it is, or answers
    parts: list[str]  # the text around the first match, as plain and matching parts in turn
    words: list[str]  # as the text spells them


class SearchPage(Struct, frozen=True):
    """A page of a search's hits."""

    hits: list[SearchHitCard]
    total: int
    page_size: int
    projects: dict[str, str]  # to choose from: each folder, with its name


@routes.get("/app/runs")
def runs_page(
    caller: Caller,
    agent: str | None = None,
    task: str | None = None,
    outcome: str | None = None,
    since: str | None = None,
    until: str | None = None,
    before: Seq | None = None,
) -> RunsPage:
    query = history.runs_query(caller, agent, _RUNS_SHOWN + 1, task, outcome, since, until, before)
    rows = query_views(caller, query)
    tasks = tasks_named(caller, fold(caller.log, Board()), {row.task for row in rows if row.task}).tasks

    def title(row: RunRow) -> str:
        record = None if row.task else record_at(caller.log, row.trigger)
        if record and isinstance(record.event, MessageReceived):
            return read_string(caller.log, record.event.text)
        return read_string(caller.log, found.spec.title) if (found := tasks.get(row.task or "")) else ""

    return RunsPage(
        [TitledRun(**asdict(row), title=excerpt(title(row), 120)) for row in rows[:_RUNS_SHOWN]],
        query_views(caller, RunsCountQuery(query)),
        len(rows) > _RUNS_SHOWN,
    )


@routes.get("/app/run/{id}")
def run_page(caller: Caller, id: str) -> RunPage:
    found = receipt(caller, id)
    started = found.started
    trigger = found.trigger.event
    of_task = query_views(caller, RunsQuery(1, task=started.task, before=found.start.seq + 1)) if started.task else []
    return RunPage(
        **{name: getattr(started, name) for name in ("run", "agent", "runner", "task", "mode", "workdir", "commit")},
        model=found.model,
        outcome=of_task[0].result if of_task else found.outcome,
        started=found.start.time,
        seconds=found.seconds,
        usage=usage_of(found),
        session=SessionId(trigger.agent, trigger.conversation).id if isinstance(trigger, MessageReceived) else None,
        trigger=found.trigger.seq,
        has_edits=found.recorded_diff is not None,
        scenes=timeline(caller.log, found, caller.zone),
        why=why(caller, started.run),
    )


@routes.get("/app/search")
def search_page(
    caller: Caller,
    q: str,
    agent: str | None = None,
    kind: DocumentKind | None = None,
    project: str | None = None,
    private: bool = False,
    since: str | None = None,
    until: str | None = None,
    offset: Offset = 0,
) -> SearchPage:
    start, stop = caller.past_period(since, until)
    filters = HistoryFilters(
        kinds=(kind,) if kind else (),
        agent=agent,
        project=next(iter(folders_named(caller, [project or ""])), None),
        since=start,
        until=stop,
        private=private or agent == ME,
    )
    found = search_history(caller, q, filters, _HITS_SHOWN, offset)
    projects = {folder: folder for folder in imported_projects(caller)} | known_projects(caller)
    return SearchPage([_hit_card(caller, hit) for hit in found.hits], found.total, _HITS_SHOWN, projects)


def _hit_card(caller: Caller, hit: HistoryHit) -> SearchHitCard:
    record = record_at(caller.log, hit.seq)
    spans = hit.highlights
    is_the_fleets = hit.agent and not hit.agent.startswith(OWN_CLI)
    return SearchHitCard(
        **{name: getattr(hit, name) for name in ("seq", "time", "kind", "subject", "agent", "role")},
        session=SessionId(str(hit.agent), hit.conversation).id if is_the_fleets and hit.conversation else None,
        turn=record.event.reply_to if record and isinstance(record.event, MessageReplied) else hit.seq,
        parts=_marked(hit.text, spans),
        words=list(dict.fromkeys(hit.text[start:stop][:100] for start, stop in spans))[:_WORDS_MARKED],
    )


def _marked(text: str, spans: list[tuple[int, int]]) -> list[str]:
    position = start = max(spans[0][0] - 100, 0) if spans else 0
    stop = start + 400
    parts = list[str]()
    for first, last in spans:
        if position <= first < stop:
            parts += [text[position:first], text[first:last]]
            position = last
    parts.append(text[position:stop])
    if len(text) > max(stop, position):
        parts[-1] += "…"
    if start:
        parts[0] = "…" + parts[0]
    return parts
