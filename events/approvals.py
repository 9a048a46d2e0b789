"""Questions that only an owner can answer, with yes or no."""

from fleetlog.events.event import Event
from fleetlog.events.telegram import Place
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
    place: Place | None = None  # where it was posted


class ApprovalAnswered(ApprovalEvent, frozen=True, kw_only=True, tag="approval.answered"):
    approved: bool
