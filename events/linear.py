"""Linear's issues as the fleet saw them change, and the outbox of what it writes there."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from fleetlog.events.event import Event
from fleetlog.events.text import Text

# One stream for all issues: the queue's order reads every one, and a claim must agree with all that it read.
LINEAR = "linear"
LINEAR_OUTBOX = "outbox/linear"

Column = Literal["in_review", "in_progress", "ready", "to_deploy", "done", "cancelled", "other"]


class IssueDetails(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str  # Linear's UUID, which outlasts a move to another team
    identifier: str
    team: str
    url: Text  # it spells the title out
    title: Text
    description: Text  # as a Markdown quotation, in which no control word counts
    priority: int  # 1 is urgent, 4 low and 0 none
    created: datetime
    blockers: tuple[str, ...] = ()  # the open issues that block it


class IssueState(Struct, frozen=True):
    name: str
    column: Column


class IssueLabels(Struct, frozen=True, omit_defaults=True):
    names: tuple[str, ...] = ()
    blocked: bool = False
    qa: bool = False


class Assignee(Struct, frozen=True, omit_defaults=True):
    agent: str | None = None
    user: str | None = None


class IssueComment(Struct, frozen=True):
    id: str
    text: Text  # its author, then its body as a quotation


class IssueEvent(Event, frozen=True, kw_only=True):
    task: str  # the issue's name on the board: its identifier when it was first seen
    own: bool = False  # the fleet's doing, which wakes nobody
    occurred_at: datetime | None = None

    @property
    def stream(self) -> str:
        return LINEAR


class IssueSeen(IssueEvent, frozen=True, kw_only=True, tag="linear.seen"):
    details: IssueDetails
    state: IssueState
    labels: IssueLabels
    assignee: Assignee
    comments: tuple[IssueComment, ...] = ()


class IssueEdited(IssueEvent, frozen=True, kw_only=True, tag="linear.edited"):
    details: IssueDetails


class StateChanged(IssueEvent, frozen=True, kw_only=True, tag="linear.state_changed"):
    state: IssueState
    previous: str


class LabelsChanged(IssueEvent, frozen=True, kw_only=True, tag="linear.labels_changed"):
    labels: IssueLabels


class AssigneeChanged(IssueEvent, frozen=True, kw_only=True, tag="linear.assignee_changed"):
    assignee: Assignee


class Commented(IssueEvent, frozen=True, kw_only=True, tag="linear.commented"):
    comment: IssueComment
    calls_agent: bool = False


class DoneJudged(IssueEvent, frozen=True, kw_only=True, tag="linear.done_judged"):
    open_boxes: dict[str, int]  # in the issue and its duplicates, by identifier


class IssueDropped(IssueEvent, frozen=True, kw_only=True, tag="linear.dropped"):
    """It is closed, gone, or no longer the fleet's, and so it is not watched."""


class PullChanged(IssueEvent, frozen=True, kw_only=True, tag="github.pull"):
    number: int
    url: str
    status: Literal["open", "merged", "released"]


class StepBegun(IssueEvent, frozen=True, kw_only=True, tag="github.step"):
    """Fleetlog is about to write to GitHub. What came of it is read back from there."""

    step: Literal["push", "open", "merge", "release"]
    commit: str


WriteKind = Literal["comment", "move", "ask", "give_back", "blocked_by", "check", "link", "close"]


class IssueWriteEvent(IssueEvent, frozen=True):
    @property
    def stream(self) -> str:
        return LINEAR_OUTBOX


class WriteQueued(IssueWriteEvent, frozen=True, kw_only=True, tag="linear.write_queued"):
    agent: str  # under whose identity
    kind: WriteKind
    texts: tuple[Text, ...] = ()
    target: str | None = None  # a column, another issue, or an address


class WriteEnded(IssueWriteEvent, frozen=True, kw_only=True, tag="linear.write_ended"):
    write: int
    refusal: Text | None = None  # Linear will not take it as it is
    overtaken: bool = False  # somebody moved the issue first, and their word stands


class WritesRetried(IssueWriteEvent, frozen=True, kw_only=True, tag="linear.writes_retried"):
    pass


class WritesDiscarded(IssueWriteEvent, frozen=True, kw_only=True, tag="linear.writes_discarded"):
    """Those that Linear refused."""
