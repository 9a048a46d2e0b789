"""Approval events: yes-or-no questions that only an owner can answer."""

from fleetlog.events.event import Event
from fleetlog.events.telegram import ChatAddress
from fleetlog.events.text import Text

APPROVALS = "approvals"


class ApprovalEvent(Event, frozen=True):
    """The base of events about one approval request."""

    approval: str

    @property
    def stream(self) -> str:
        return APPROVALS


class ApprovalRequested(ApprovalEvent, frozen=True, kw_only=True, tag="approval.requested"):
    """A question for an owner, such as whether a tool call may go ahead."""

    text: Text
    agent: str | None = None
    run: str | None = None
    place: ChatAddress | None = None  # where it was posted
    holds_run: bool = False  # a tool call waits for the answer, so the request ends with its run
    folder: Text | None = None  # the folder that a permanent yes allows


class ApprovalAnswered(ApprovalEvent, frozen=True, kw_only=True, tag="approval.answered"):
    """An owner's yes or no to a request."""

    approved: bool
