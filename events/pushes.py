"""Push events: an agent asks for a commit to be pushed, and the host does that with the operator's credentials."""

from msgspec import Struct

from fleetlog.events.approvals import ApprovalEvent
from fleetlog.events.text import Text


class PullRequestDraft(Struct, frozen=True, kw_only=True):
    """A pull request to open once its branch is pushed."""

    title: Text
    body: Text
    base: str


class PushRequested(ApprovalEvent, frozen=True, kw_only=True, tag="push.requested"):
    """The exact push that an approval request is about. It commits with that request."""

    repository: str
    remote: str
    url: str  # of the remote when it was asked, without any login
    branch: str
    commit: str
    pull_request: PullRequestDraft | None = None
    task: str | None = None  # whose run asked
    standing: bool = False  # the project's standing approval covers it


class PushFinished(ApprovalEvent, frozen=True, kw_only=True, tag="push.finished"):
    """The outcome of an approved push."""

    ok: bool
    detail: Text
