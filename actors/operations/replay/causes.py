"""What led to an event, and what came of a message, a run or a task."""

from collections.abc import Iterator

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.views import query_views
from fleetlog.events import linear, tasks
from fleetlog.events.approvals import APPROVALS, ApprovalRequested
from fleetlog.events.budget import BudgetVerdictRecorded
from fleetlog.events.event import Record, agent_stream
from fleetlog.events.linear import IssueEvent
from fleetlog.events.log.protocol import EventFilter, EventLog, record_at, scan
from fleetlog.events.messages import MessageReceived
from fleetlog.events.runs import RunStarted
from fleetlog.projections.task_history import TASK_STREAMS
from fleetlog.projections.task_queries import TaskSpanQuery

# The events that commit with a run's end are within this many seqs of it.
_SAME_APPEND_SPAN = 100


def cause_chain(fleet: OpenInstance, record: Record) -> Iterator[Record]:
    """Yield the event, and then each of its causes, back to something that a person did."""
    found: Record | None = record
    while found:
        yield found
        found = _cause(fleet, found)


def _cause(fleet: OpenInstance, record: Record) -> Record | None:
    """Return an event's cause.

    A rule that looks at the whole board names none, so there it is the event that made its work due.
    """
    log = fleet.log
    event = record.event
    if record.cause:
        return record_at(log, record.cause) if record.cause < record.seq else None
    if isinstance(event, tasks.JobAssigned) or (isinstance(event, tasks.TaskClaimed) and verdict_of(log, record)):
        return record_at(log, record.seq - 1)
    if isinstance(event, BudgetVerdictRecorded):
        claim = record_at(log, record.seq + 1)
        return _origin(fleet, claim) if claim and verdict_of(log, claim) else None
    if isinstance(event, IssueEvent):
        return None if _is_by_a_person(record) else _step_before(fleet, record)
    return _origin(fleet, record) if isinstance(event, tasks.TaskEvent) and not _is_by_a_person(record) else None


def verdict_of(log: EventLog, claim: Record) -> Record | None:
    """Return the gate's verdict that commits with a claim of the heartbeat's. A script has none."""
    if not isinstance(event := claim.event, tasks.TaskClaimed) or not event.served or event.agent == tasks.SCRIPTS:
        return None
    return record_at(log, claim.seq - 1)


def _is_by_a_person(record: Record) -> bool:
    event = record.event
    if isinstance(event, linear.IssueStateChanged) and event.automated:
        return False
    from_linear = (
        linear.IssueSeen,
        linear.IssueStateChanged,
        linear.IssueAssigneeChanged,
        linear.IssueLabelsChanged,
        linear.IssueCommented,
    )
    return isinstance(event, tasks.TaskAdded) or (isinstance(event, from_linear) and not event.own)


def _origin(fleet: OpenInstance, record: Record) -> Record | None:
    earlier = events_of(fleet, getattr(record.event, "task", ""), record.seq - 1)
    calls = (r for r in reversed(earlier) if _is_by_a_person(r) and getattr(r.event, "calls_agent", True))
    return next(calls, None)


def _step_before(fleet: OpenInstance, record: Record) -> Record | None:
    steps = tasks.TaskClaimed, linear.IssueStateChanged, linear.PullRequestChanged, linear.IssueSeen
    earlier = events_of(fleet, getattr(record.event, "task", ""), record.seq - 1)
    return next((each for each in reversed(earlier) if isinstance(each.event, steps)), None)


def events_of(fleet: OpenInstance, task: str, until: int | None = None) -> list[Record]:
    """Return the events of a task or an issue, up to a seq."""
    first, last = query_views(fleet, TaskSpanQuery(task))
    until = last if until is None else min(until, last)
    return list(scan(fleet.log, EventFilter(first - 1, until, TASK_STREAMS, having=("task", task))))


def aftermath(log: EventLog, trigger: Record, agent: str, run: str | None = None) -> list[Record]:
    """Return what came of a message or a job: the start, approvals and end of each run, or only of `run`."""
    found = list[Record]()
    start = None
    for record in scan(log, EventFilter(trigger.seq, None, [agent_stream(agent)], limit=100)):
        event = record.event
        if isinstance(event, RunStarted) and event.trigger == trigger.seq and run in (None, event.run):
            start = record
            found += [record, *_approvals(log, record, event.run)]
        elif event.type == "run.finished" and start and record.cause == start.seq:
            found += [each for each in appended_with(log, record) if each.cause == start.seq]
            if run or isinstance(trigger.event, tasks.JobAssigned):
                break
        elif trigger.seq in (getattr(event, "reply_to", None), getattr(event, "job", None)):
            if not run:
                found.append(record)
            break
    return found


def aftermath_of_message(log: EventLog, message: Record, agent: str) -> list[Record]:
    """Return what came of a message and, if it is a person's, of each message by which agents handed its work on."""
    found = aftermath(log, message, agent)
    searched = message.seq
    # A run hands work on before it ends, or with its end.
    while found and (until := max(record.seq for record in found) + _SAME_APPEND_SPAN) > searched:
        for each in scan(log, EventFilter(searched, until, types=["message.received"])):
            event = each.event
            if isinstance(event, MessageReceived) and event.work_origin and event.work_origin.id == f"m{message.seq}":
                found += [each, *aftermath(log, each, event.agent)]
        searched = until
    return found


def appended_with(log: EventLog, record: Record) -> Iterator[Record]:
    """Yield the events around a record that have its time and its author, as those of one append do."""
    around = scan(log, EventFilter(max(record.seq - _SAME_APPEND_SPAN, 0), record.seq + _SAME_APPEND_SPAN))
    return (each for each in around if (each.time, each.by) == (record.time, record.by))


def _approvals(log: EventLog, start: Record, run: str) -> Iterator[Record]:
    for asked in scan(log, EventFilter(start.seq, None, [APPROVALS], having=("run", run))):
        if isinstance(asked.event, ApprovalRequested):
            approval = asked.event.approval
            yield from scan(log, EventFilter(asked.seq - 1, None, [APPROVALS], having=("approval", approval)))
