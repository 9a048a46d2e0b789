"""Questions that only an owner can answer, with yes or no."""

from fleetlog.events.event import Event
from fleetlog.events.telegram import ChatAddress
from fleetlog.events.text import Text

APPROVALS = "approvals"


class ApprovalEvent(Event, frozen=True):
    approval: str

    @property
    def stream(self) -> str:
        return APPROVALS


class ApprovalRequested(ApprovalEvent, frozen=True, kw_only=True, tag="approval.requested"):
    text: Text
    agent: str | None = None
    run: str | None = None
    place: ChatAddress | None = None  # where it was posted
    holds_run: bool = False  # a tool call waits for it, so it ends with its run
    folder: Text | None = None  # the one that a lasting yes allows


class ApprovalAnswered(ApprovalEvent, frozen=True, kw_only=True, tag="approval.answered"):
    approved: bool
