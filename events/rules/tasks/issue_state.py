"""One Linear issue, as the log knows it."""

from datetime import datetime
from hashlib import sha256

from msgspec import Struct, field

from fleetlog.events import linear
from fleetlog.events.event import Record
from fleetlog.events.linear import (
    Column,
    IssueAssignee,
    IssueComment,
    IssueDetails,
    IssueSeen,
    IssueWorkflowState,
    IssueWriteQueued,
    ObservedIssueLabels,
    PullRequestChanged,
)
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import Priority, TaskSpec
from fleetlog.events.text import Text

# The columns that agents are served from, in order.
QUEUE_COLUMNS = ("in_review", "in_progress", "ready")
_PRIORITIES: dict[int, Priority] = {1: "high", 2: "high", 3: "medium"}
_COMMENTS_KEPT = 20


class PendingIssueWrite(Struct):
    """A queued write that Linear has not accepted yet."""

    seq: int
    id: str  # the same on every try, so that Linear takes it once
    queued: IssueWriteQueued
    refusal: Text | None = None
    outdated: bool = False  # it would undo what was done since it was queued


class IssueWait(Struct, frozen=True):
    """What a shipped issue waits for, and when that was last recorded."""

    reason: Text
    since: datetime


class Issue(Struct, omit_defaults=True):
    """The current state of one Linear issue, with its pending writes and its pull request."""

    details: IssueDetails
    state: IssueWorkflowState
    since: datetime  # when it entered that state
    labels: ObservedIssueLabels
    assignee: IssueAssignee
    agent: str  # the last agent that it was assigned to
    comments: list[IssueComment]
    comment_ids: set[str]
    wanted: datetime  # when it was first seen, or a person last took it back from To deploy
    writes: list[PendingIssueWrite] = field(default_factory=list)
    announced: str | None = None  # the agent that a comment has named as its holder
    asked: bool = False  # its agent waits for a person's answer
    moved_from: Column | None = None  # where a person or the fleet had it, before Linear's automation moved it
    pull: PullRequestChanged | None = None
    step: linear.GitHubWriteBegun | None = None
    wait: IssueWait | None = None
    posted_wait: Text | None = None  # the last reason that a comment gave
    usage: Usage = Usage()

    @classmethod
    def of(cls, seen: IssueSeen, now: datetime) -> "Issue":
        comments = list(seen.comments[-_COMMENTS_KEPT:])
        ids = {comment.id for comment in seen.comments}
        agent = seen.assignee.agent or ""
        return cls(seen.details, seen.state, now, seen.labels, seen.assignee, agent, comments, ids, now)

    @property
    def pending(self) -> list[PendingIssueWrite]:
        """Return the writes that are still to be sent, without those that Linear refused."""
        return [write for write in self.writes if not write.refusal]

    @property
    def is_displaced(self) -> bool:
        """Return whether Linear's automation took the issue out of To deploy, and the fleet has yet to answer that."""
        return self.moved_from == "to_deploy"

    @property
    def spec(self) -> TaskSpec:
        """Return the issue as a task's spec, so that it gets the board's claims, cooldowns, caps and loop breaker."""
        priority = self.details.priority
        return TaskSpec(
            title=self.details.title,
            list=self.agent,
            project="",
            priority=_PRIORITIES.get(priority, "low"),
            starred=priority == 1,
        )

    def apply(self, record: Record) -> bool:
        """Apply an event, and return whether a person has called on the issue's agent, which ends any rest."""
        match event := record.event:
            case linear.IssueEdited(details=details):
                self.details = details
            case linear.IssueStateChanged(state=state, automated=True):
                origin = self.moved_from or self.state.column
                self.moved_from = None if state.column in (origin, "cancelled") else origin
                self.state = state
                self.since = event.occurred_at or record.time
            case linear.IssueStateChanged(state=state):
                was_shipped = self.is_displaced or self.state.column in ("to_deploy", "done")
                self.moved_from = None
                self.state = state
                self.step = self.wait = self.posted_wait = None
                self.since = event.occurred_at or record.time
                if not event.own and not any(write.queued.target == state.column for write in self.pending):
                    self._outdate(self.writes)
                    if was_shipped and state.column not in ("to_deploy", "done"):
                        self.wanted = self.since
                return not event.own
            case linear.IssueLabelsChanged(labels=labels):
                was_blocked = self.labels.blocked
                self.labels = labels
                return was_blocked and not labels.blocked
            case linear.IssueAssigneeChanged(assignee=assignee):
                self.assignee = assignee
                self.agent = assignee.agent or self.agent
                if not event.own:
                    self._outdate([write for write in self.writes if write.queued.agent != assignee.agent])
                return not event.own and assignee.agent is not None
            case linear.IssueCommented(comment=comment):
                self.comments = [*self.comments, comment][-_COMMENTS_KEPT:]
                self.comment_ids.add(comment.id)
                return event.calls_agent and not event.own
            case linear.IssueCheckboxesCounted(open_boxes=boxes) if not boxes:
                self.moved_from = None
            case PullRequestChanged():
                self.pull = event
            case linear.GitHubWriteBegun():
                self.step = event
            case linear.ShippedWorkWaited(reason=reason):
                self.wait = IssueWait(reason, record.time) if reason else None
                self.posted_wait = reason if event.posted else self.posted_wait
            case linear.IssueWriteEvent():
                self._apply_write_event(event, record)
        return False

    def _outdate(self, writes: list[PendingIssueWrite]) -> None:
        for write in writes:
            if write.queued.kind in ("move", "ask"):
                write.outdated = True
                write.refusal = None

    def _end_write(self, write: PendingIssueWrite, *, was_written: bool) -> None:
        self.writes.remove(write)
        if (write.queued.kind == "move" and not write.outdated) or (write.queued.kind == "close" and write.refusal):
            self.moved_from = None
        if write.queued.kind == "ask" and not was_written:
            self.asked = self.labels.blocked

    def _apply_write_event(self, event: linear.IssueWriteEvent, record: Record) -> None:
        match event:
            case IssueWriteQueued(kind=kind):
                self._outdate([write for write in self.writes if write.refusal and write.queued.kind == kind])
                self.writes.append(PendingIssueWrite(record.seq, _client_id(self.details.id, record), event))
                self.asked = kind == "ask" or (self.asked and kind != "give_back")
            case linear.IssueWriteEnded(write=seq, refusal=refusal):
                [write] = (write for write in self.writes if write.seq == seq)
                write.refusal = refusal
                if not refusal:
                    self._end_write(write, was_written=not event.overtaken)
            case linear.IssueWritesDiscarded():
                for write in [write for write in self.writes if write.refusal]:
                    self._end_write(write, was_written=False)
            case linear.IssueWritesRetried():
                for write in self.writes:
                    write.refusal = None


def task_name(identifier: str) -> str:
    """Return an issue's id on the board.

    An issue of a team called T gets a prefix, since the board's own tasks are T-1, T-2 and so on.
    """
    return f"LIN:{identifier}" if identifier.startswith("T-") else identifier


def queue_order(state: IssueWorkflowState, details: IssueDetails) -> tuple[int, int, datetime]:
    """Return the sort key of an issue in the queue: its column, then its priority, then its age."""
    column = QUEUE_COLUMNS.index(state.column) if state.column in QUEUE_COLUMNS else len(QUEUE_COLUMNS)
    return column, details.priority or 5, details.created


def why_not_queued(state: IssueWorkflowState, labels: ObservedIssueLabels, details: IssueDetails) -> str | None:
    """Return why an agent's issue is not served, as far as Linear itself shows it, or None."""
    if state.column not in QUEUE_COLUMNS:
        return f"it is in {state.name}"
    if labels.blocked:
        return "it waits for a person's answer"
    return f"blocked by {', '.join(details.blockers)}" if details.blockers else None


def _client_id(issue: str, record: Record) -> str:
    """Derive a write's id from its record, in the form of a version 4 UUID, which is all that Linear takes."""
    digits = sha256(f"{issue} {record.seq} {record.time.isoformat()}".encode()).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:32]}"
