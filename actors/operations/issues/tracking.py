"""Linear's issues as the log has them: their status, their history, and control words given by hand."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, field

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.views import query_views
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.linear import IssueWritesDiscarded, IssueWritesRetried
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import read_string, record_at
from fleetlog.events.money import RowWithCost, sum_known
from fleetlog.events.rules.issues import issue_work
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.scheduling.block_reasons import BlockReason, block_reason_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.issue_state import QUEUE_COLUMNS, Issue
from fleetlog.events.rules.tasks.ready import serving_order
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.text import Text
from fleetlog.projections.issues import IssueHistoriesQuery
from fleetlog.projections.runs import RunRow, RunsQuery


class IssueStatusRow(RowWithCost, frozen=True, kw_only=True):
    """The current state of an issue that the fleet watches."""

    identifier: str
    title: str
    state: str
    since: datetime
    agent: str
    running: bool
    shipped: bool
    block_reason: BlockReason | None = field(name="holdup")
    pull: str | None
    waits_for: str | None  # what keeps it from Done, once it is shipped


class IssueTimeline(Struct, frozen=True, kw_only=True):
    """An issue's history: its events, its runs, and its time in each state."""

    identifier: str
    title: str
    state: str
    now: IssueStatusRow | None  # while the fleet watches it
    seconds_in: dict[str, float]
    cost_usd: float | None
    runs: list[RunRow]
    timeline: list[Record]


def watched_issues(fleet: OpenInstance, scheduler: SchedulerState) -> list[IssueStatusRow]:
    """Return the issues that are in the queue's columns or shipped, in the queue's order."""
    now = fleet.now()
    locks = TaskFileLocks(scheduler.board, now)
    return [
        IssueStatusRow(
            identifier=issue.details.identifier,
            title=read_string(fleet.log, issue.details.title),
            state=issue.state.name,
            since=issue.since,
            agent=issue.agent,
            running=task.live_claim(now) is not None,
            shipped=issue.state.column == "to_deploy",
            block_reason=block_reason_of(scheduler, task, locks, now) if issue.state.column in QUEUE_COLUMNS else None,
            pull=f"#{issue.pull.number} {issue.pull.status}" if issue.pull else None,
            waits_for=_wait_of(fleet, scheduler, issue),
            **issue.usage.figures,
        )
        for task, issue in sorted(scheduler.board.issues, key=lambda pair: serving_order(pair[0]))
        if issue.state.column != "other"
    ]


def _wait_of(fleet: OpenInstance, scheduler: SchedulerState, issue: Issue) -> str | None:
    if issue.state.column == "to_deploy" and not scheduler.settings.github.repos:
        return "a person to close it, since `github.repos` names no repository."
    return read_string(fleet.log, issue.wait.reason) if issue.wait else None


def refused_writes(fleet: OpenInstance, board: Board) -> list[str]:
    """Describe each write that Linear refused, and how to retry it."""
    return [
        f"A {write.queued.kind} of {issue.details.identifier} is not written. {read_string(fleet.log, write.refusal)}"
        f" Once that is fixed, run `fleetlog linear retry {issue.details.identifier}`. `discard` gives it up."
        for _, issue in board.issues
        for write in issue.writes
        if write.refusal
    ]


def issue_timeline(caller: Caller, typed: str) -> IssueTimeline:
    """Return an issue's history."""
    if not (found := query_views(caller, IssueHistoriesQuery(caller.now(), typed.strip().upper()))):
        raise Refused(
            f"The fleet has never seen {typed[:40]!r}. `fleetlog linear due --agent A` shows an agent's queue."
        )
    history = found[-1]
    runs = query_views(caller, RunsQuery(task=history.task))
    current = watched_issues(caller, fold_scheduler_state(StateTracker(caller.log)))
    return IssueTimeline(
        identifier=history.identifier,
        title=read_string(caller.log, Text(history.title)),
        state=history.state,
        now=next((each for each in current if each.identifier == history.identifier), None),
        seconds_in=history.seconds_in,
        cost_usd=sum_known(run.cost_usd for run in runs),
        runs=runs,
        timeline=[record for seq in history.seqs if (record := record_at(caller.log, seq))],
    )


def agent_of(caller: Caller, typed: str) -> str:
    """Return the agent under whose identity a command on this issue acts, if the command names none."""
    if found := _find(fold(caller.log, Board()), typed):
        return caller.principal.agent or found[1].agent
    agents = [name for name, agent_settings in caller.settings.agents.items() if agent_settings.linear.enabled]
    if not caller.principal.agent and len(agents) != 1:
        raise Refused(f"The fleet does not know whose issue {typed[:40]!r} is. Name its agent with --agent.")
    return caller.principal.agent or agents[0]


def apply_control_words(caller: Caller, typed: str, agent: str, words: Sequence[ResolvedControlWord]) -> None:
    """Apply control words to an issue, as if a run of the agent had ended with them. Notes alone end nothing."""
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)

    def rule() -> list[Event]:
        task, issue = _issue_of_agent(scheduler.board, typed, agent)
        notes = issue_work.queue_notes(task, words)
        if len(notes) == len(words):
            return notes
        if issue.state.column not in QUEUE_COLUMNS:
            if issue.state.column == "to_deploy" and words[-1].word == "LINEAR_SHIP":
                return notes
            raise Refused(f"{issue.details.identifier} is in {issue.state.name}. Move it to Ready in Linear first.")
        return issue_work.apply_issue_signals(
            scheduler.transition(task, agent, caller.now()), words, progressed=not caller.principal.agent
        )

    folds.decide(rule, caller.by)


def retry_or_discard_writes(caller: Caller, typed: str, agent: str, *, retry: bool) -> int:
    """Queue the issue's refused writes again, or give them up. Returns their number."""
    folds = StateTracker(caller.log)
    task, issue = _issue_of_agent(folds.add(Board()), typed, agent)
    count = len(issue.writes) - len(issue.pending)
    event = IssueWritesRetried(task=task.id) if retry else IssueWritesDiscarded(task=task.id)
    folds.decide(lambda: [event] if count else [], caller.by)
    return count


def must_be_written(fleet: OpenInstance, since: int) -> None:
    """Raise Refused if Linear refused a write that was queued after a seq."""
    board = fold(fleet.log, Board())
    for _, issue in board.issues:
        for write in issue.writes:
            if write.refusal and write.seq > since:
                raise Refused(f"{read_string(fleet.log, write.refusal)} Fix that, then run `fleetlog linear retry`.")


def _issue_of_agent(board: Board, typed: str, agent: str) -> tuple[Task, Issue]:
    if not (found := _find(board, typed)) or found[1].agent != agent:
        raise Refused(f"{typed[:40]} is not an open issue of {agent}. Assign it in Linear first.")
    return found


def _find(board: Board, typed: str) -> tuple[Task, Issue] | None:
    name = typed.strip().upper()
    return next((pair for pair in board.issues if name in (pair[0].id, pair[1].details.identifier)), None)
