"""One Linear issue, as the log knows it."""

from datetime import datetime
from hashlib import sha256

from msgspec import Struct, field

from fleetlog.events import linear
from fleetlog.events.event import Record
from fleetlog.events.linear import (
    Assignee,
    IssueComment,
    IssueDetails,
    IssueLabels,
    IssueSeen,
    IssueState,
    PullChanged,
    WriteQueued,
)
from fleetlog.events.tasks import Priority, TaskSpec
from fleetlog.events.text import Text

# The columns that agents are served from, in order.
QUEUE = ("in_review", "in_progress", "ready")
_PRIORITIES: dict[int, Priority] = {1: "high", 2: "high", 3: "medium"}
_COMMENTS_KEPT = 20


class PendingIssueWrite(Struct):
    seq: int
    id: str  # the same on every try, so that Linear takes it once
    queued: WriteQueued
    refusal: Text | None = None
    outdated: bool = False  # it would undo what was done since it was queued


class Issue(Struct, omit_defaults=True):
    details: IssueDetails
    state: IssueState
    since: datetime  # when it entered that state
    labels: IssueLabels
    assignee: Assignee
    agent: str  # the last that had it
    comments: list[IssueComment]
    comment_ids: set[str]
    wanted: datetime  # when it was first seen, or a person last took it back from To deploy
    writes: list[PendingIssueWrite] = field(default_factory=list)
    announced: str | None = None  # the agent that a comment has named as its holder
    asked: bool = False  # its agent waits for a person's answer
    pull: PullChanged | None = None
    step: linear.StepBegun | None = None
    usd: float | None = None

    @classmethod
    def of(cls, seen: IssueSeen, now: datetime) -> "Issue":
        comments, ids = list(seen.comments[-_COMMENTS_KEPT:]), {comment.id for comment in seen.comments}
        agent = seen.assignee.agent or ""
        return cls(seen.details, seen.state, now, seen.labels, seen.assignee, agent, comments, ids, now)

    @property
    def pending(self) -> list[PendingIssueWrite]:
        return [write for write in self.writes if not write.refusal]

    @property
    def spec(self) -> TaskSpec:
        """As a task, it gets the board's claims, cooldowns, caps and loop breaker."""
        priority = self.details.priority
        return TaskSpec(
            title=self.details.title,
            list=self.agent,
            project="",
            priority=_PRIORITIES.get(priority, "low"),
            starred=priority == 1,
        )

    def apply(self, record: Record) -> bool:
        """True when a person has called on its agent, which ends any rest."""
        match event := record.event:
            case linear.IssueEdited(details=details):
                self.details = details
            case linear.StateChanged(state=state):
                was_shipped = self.state.column in ("to_deploy", "done")
                self.state, self.since = state, event.occurred_at or record.time
                if not event.own and not any(write.queued.target == state.column for write in self.pending):
                    self._outdate(self.writes)
                    self.wanted = (
                        self.since if was_shipped and state.column not in ("to_deploy", "done") else self.wanted
                    )
                return not event.own
            case linear.LabelsChanged(labels=labels):
                was_blocked, self.labels = self.labels.blocked, labels
                return was_blocked and not labels.blocked
            case linear.AssigneeChanged(assignee=assignee):
                self.assignee, self.agent = assignee, assignee.agent or self.agent
                if not event.own:
                    self._outdate([write for write in self.writes if write.queued.agent != assignee.agent])
                return not event.own and assignee.agent is not None
            case linear.Commented(comment=comment):
                self.comments = [*self.comments, comment][-_COMMENTS_KEPT:]
                self.comment_ids.add(comment.id)
                return event.calls_agent and not event.own
            case PullChanged():
                self.pull = event
            case linear.StepBegun():
                self.step = event
            case linear.IssueWriteEvent():
                self._write(event, record)
        return False

    def _outdate(self, writes: list[PendingIssueWrite]) -> None:
        for write in writes:
            if write.queued.kind in ("move", "ask"):
                write.outdated, write.refusal = True, None

    def _end(self, write: PendingIssueWrite, *, was_written: bool) -> None:
        self.writes.remove(write)
        if write.queued.kind == "ask" and not was_written:
            self.asked = self.labels.blocked

    def _write(self, event: linear.IssueWriteEvent, record: Record) -> None:
        match event:
            case WriteQueued(kind=kind):
                self._outdate([write for write in self.writes if write.refusal and write.queued.kind == kind])
                self.writes.append(PendingIssueWrite(record.seq, _client_id(self.details.id, record), event))
                self.asked = kind == "ask" or (self.asked and kind != "give_back")
            case linear.WriteEnded(write=seq, refusal=refusal):
                [write] = (write for write in self.writes if write.seq == seq)
                write.refusal = refusal
                if not refusal:
                    self._end(write, was_written=not event.overtaken)
            case linear.WritesDiscarded():
                for write in [write for write in self.writes if write.refusal]:
                    self._end(write, was_written=False)
            case linear.WritesRetried():
                for write in self.writes:
                    write.refusal = None


def task_name(identifier: str) -> str:
    """A team may be called T, as the board's own tasks are."""
    return f"LIN:{identifier}" if identifier.startswith("T-") else identifier


def queue_order(state: IssueState, details: IssueDetails) -> tuple[int, int, datetime]:
    column = QUEUE.index(state.column) if state.column in QUEUE else len(QUEUE)
    return column, details.priority or 5, details.created


def out_of_queue(state: IssueState, labels: IssueLabels, details: IssueDetails) -> str | None:
    """Why an agent's issue is not served, as far as Linear itself shows it."""
    if state.column not in QUEUE:
        return f"it is in {state.name}"
    if labels.blocked:
        return "it waits for a person's answer"
    return f"blocked by {', '.join(details.blockers)}" if details.blockers else None


def _client_id(issue: str, record: Record) -> str:
    """Linear takes only a UUID of version 4."""
    digits = sha256(f"{issue} {record.seq} {record.time.isoformat()}".encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:32]}"
