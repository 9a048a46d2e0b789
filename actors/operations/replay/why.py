"""Why something happened, what came of it and what that cost. Or why it has not happened."""

from datetime import datetime

from msgspec import Struct, field

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.operations.replay import block_reasons
from fleetlog.actors.operations.replay.causes import aftermath, aftermath_of_message, cause_chain, events_of, verdict_of
from fleetlog.actors.operations.replay.references import resolve
from fleetlog.actors.operations.replay.sentences import EventDescriber
from fleetlog.actors.operations.runs.receipts import RunReceipt
from fleetlog.actors.operations.runs.transcripts import origin_of, transcript_in
from fleetlog.actors.operations.tasks.history import find_workflow
from fleetlog.actors.operations.views import query_views
from fleetlog.events import linear
from fleetlog.events.caldav import TWODO
from fleetlog.events.event import Record
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import EventFilter, EventLog, record_at, scan
from fleetlog.events.messages import MessageReceived
from fleetlog.events.rules.scheduling.block_reasons import BlockReason
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState, workflow_id
from fleetlog.events.runs import UNDOS, RunFinished, RunStarted, Usage
from fleetlog.events.tasks import BOARD, JobAssigned, TaskAdded, TaskClaimed
from fleetlog.events.transcripts import TranscriptStep
from fleetlog.projections.runs import RunsQuery

_CLAIMS_SHOWN = 5
_BOOKKEEPING = (
    "budget.settled",
    "budget.reserved",
    "budget.charged",
    "budget.counted",
    "budget.billing",
    "alert.cleared",
    "task.renewed",
    "job.assigned",
    "change.handed_in",
    "change.closed",
    "linear.edited",
    "linear.dropped",
)


class CauseChainEntry(Struct, frozen=True):
    """One event of an explanation, with its sentence."""

    seq: int
    time: datetime
    type: str
    text: str


class WhyExplanation(Struct, frozen=True, kw_only=True):
    """The answer to `why`: a chain of events, what its runs cost, and what blocks the subject now."""

    subject: str
    chain: list[CauseChainEntry]  # in order
    left_out: int = 0  # earlier claims of a task
    runs: list[str]
    cost_usd: float | None
    block_reason: BlockReason | None = field(default=None, name="holdup")
    summary: list[str]  # the cost and the block reason, as sentences


def why(caller: Caller, typed: str) -> WhyExplanation:
    """Explain an event, a run, a task, a workflow or an issue."""
    log = caller.log
    found = resolve(caller, typed)
    left_out = 0
    block_reason = None
    if isinstance(found, RunReceipt):
        subject = f"run {found.started.run}"
        records = [
            *cause_chain(caller, found.start),
            *aftermath(log, found.trigger, found.started.agent, found.started.run),
            *scan(log, EventFilter(found.start.seq, None, [UNDOS], having=("run", found.started.run))),
        ]
    elif isinstance(found, Record):
        subject = f"event {found.seq}"
        records, block_reason = _of_event(caller, found)
    elif workflow := _workflow(caller, found):
        subject = found
        records = _of_workflow(caller, found, workflow)
    else:
        subject = found
        records, left_out = _of_task(caller, found)
        block_reason = block_reasons.of_task(caller, found)
    records += [
        end for start in records if isinstance(start.event, RunStarted) for end in _end_of(log, start, start.event)
    ]
    records.sort(key=lambda record: record.seq)
    shown = {r.seq: r for r in records if not _is_bookkeeping(r) or r == found}
    describer = EventDescriber(caller, any(_is_private_from(caller, record) for record in records))
    costs = {r.event.run: Usage() for r in records if isinstance(r.event, RunStarted)}
    costs |= {r.event.run: r.event.usage for r in records if isinstance(r.event, RunFinished)}
    if isinstance(found, str):
        tasks = workflow.members if (workflow := _workflow(caller, found)) else [found]
        costs = {run.id: run.usage for task in tasks for run in reversed(query_views(caller, RunsQuery(task=task)))}
    known = [usage for usage in costs.values() if usage.cost_usd is not None]
    return WhyExplanation(
        subject=subject,
        chain=[CauseChainEntry(seq, _time_of(r), r.event.type, describer.describe(r)) for seq, r in shown.items()],
        left_out=left_out,
        runs=list(costs),
        cost_usd=sum(known, Usage()).cost_usd,
        block_reason=block_reason,
        summary=_summary(describer, len(costs), known, block_reason),
    )


def _of_event(fleet: OpenInstance, found: Record) -> tuple[list[Record], BlockReason | None]:
    log = fleet.log
    event = found.event
    records = list(cause_chain(fleet, found))
    match event:
        case TranscriptStep() if transcript := transcript_in(log, found.stream):
            return [*origin_of(log, transcript, found)[1][:1], found], None
        case MessageReceived(workflow=str(name)) if workflow := _workflow(fleet, name):
            return [*records, *_of_workflow(fleet, name, workflow)], None
        case MessageReceived():
            records += aftermath_of_message(log, found, event.agent)
            return records, block_reasons.of_message(fleet, event.agent, found.seq)
        case JobAssigned():
            return [*records, *aftermath(log, found, event.agent)], None
        case TaskClaimed():
            return [*records, *_served(log, found)], None
        case TaskAdded():
            return _of_task(fleet, event.task)[0], block_reasons.of_task(fleet, event.task)
    return records, None


def _served(log: EventLog, claim: Record) -> list[Record]:
    job = record_at(log, claim.seq + 1)
    return aftermath(log, job, job.event.agent) if job and isinstance(job.event, JobAssigned) else []


def _of_task(fleet: OpenInstance, task: str) -> tuple[list[Record], int]:
    log = fleet.log
    events = events_of(fleet, task)
    claims = [record for record in events if isinstance(record.event, TaskClaimed)]
    since = claims[-_CLAIMS_SHOWN].seq if len(claims) > _CLAIMS_SHOWN else 0
    records = [*cause_chain(fleet, events[0]), *(record for record in events if record.seq >= since)]
    records += scan(log, EventFilter(since, None, [TWODO], ["twodo.conflict"], having=("task", task)))
    for claim in claims[-_CLAIMS_SHOWN:]:
        records += filter(None, [verdict_of(log, claim), *_served(log, claim)])
    # A branch of a farm is shown with the verdict on all of them.
    if isinstance(added := events[0].event, TaskAdded) and (role := added.spec.role) and role.kind == "try":
        records += scan(
            log, EventFilter(events[0].seq, None, [BOARD], ["workflow.ended"], having=("workflow", role.workflow))
        )
    return records, max(len(claims) - _CLAIMS_SHOWN, 0)


def _workflow(fleet: OpenInstance, name: str) -> OpenWorkflowState | None:
    return find_workflow(fleet, fold(fleet.log, Board()), name) if workflow_id(name) else None


def _of_workflow(fleet: OpenInstance, name: str, workflow: OpenWorkflowState) -> list[Record]:
    log = fleet.log
    events = list(scan(log, EventFilter(workflow.seq - 1, None, [BOARD], having=("workflow", name))))
    until = events[-1].seq if workflow.ended else None
    failures = scan(log, EventFilter(workflow.seq, until, [BOARD], ["task.failed", "task.parked"]))
    return [
        *cause_chain(fleet, events[0]),
        *events,
        *(each for each in failures if getattr(each.event, "task", "") in workflow.members),
    ]


def _end_of(log: EventLog, start: Record, started: RunStarted) -> list[Record]:
    trigger = record_at(log, started.trigger) or start
    return [r for r in aftermath(log, trigger, started.agent, started.run) if isinstance(r.event, RunFinished)]


def _time_of(record: Record) -> datetime:
    return record.event.occurred_at if isinstance(record.event, TranscriptStep) else record.time


def _is_bookkeeping(record: Record) -> bool:
    match event := record.event:
        case linear.IssueWriteEnded():
            return not event.refusal
        case linear.IssueWriteQueued():
            return event.kind != "move" or not record.cause
        case linear.IssueCommented():
            return event.own
    return event.type in _BOOKKEEPING


def _is_private_from(caller: Caller, record: Record) -> bool:
    """Say whether a private record must be hidden from the caller. Someone in Telegram may be asking in a group."""
    if isinstance(record.event, TranscriptStep):
        return not caller.reads_transcripts
    return bool(getattr(record.event, "private", False)) and not (caller.by == OPERATOR or caller.is_agent_of(record))


def _summary(describer: EventDescriber, runs: int, costs: list[Usage], block_reason: BlockReason | None) -> list[str]:
    lines = []
    if runs:
        partly = " or more" if 0 < len(costs) < runs else ""
        lines.append(f"Cost: {sum(costs, Usage()).cost}{partly}, in {runs} run{'s' if runs > 1 else ''}.")
    if block_reason:
        until = f", until {describer.format_time(block_reason.until)}" if block_reason.until else ""
        lines.append(f"Now: {block_reason.reason}{until}.")
    return lines
