"""What Linear answers, as far as Fleetlog reads it."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class LinearObject(Struct, rename="camel"):
    pass


class PageInfo(LinearObject):
    has_next_page: bool = False
    end_cursor: str | None = None


class LinearPage(LinearObject, Generic[T]):
    nodes: list[T]
    page_info: PageInfo


class LinearUser(LinearObject):
    id: str
    name: str = ""
    display_name: str = ""
    app: bool = False


class LinearTeam(LinearObject):
    id: str
    key: str


class WorkflowState(LinearObject):
    id: str
    name: str
    type: str

    @property
    def is_closed(self) -> bool:
        return self.type in ("completed", "canceled", "duplicate")


class LinearLabel(LinearObject):
    name: str
    id: str = ""
    team: LinearTeam | None = None


class RelatedIssue(LinearObject):
    identifier: str
    state: WorkflowState
    description: str | None = None


class IssueRelation(LinearObject):
    type: str
    issue: RelatedIssue


class LinearComment(LinearObject):
    id: str
    body: str = ""
    created_at: datetime | None = None
    user: LinearUser | None = None


class HistoryEntry(LinearObject):
    created_at: datetime
    actor_id: str | None = None
    to_state: WorkflowState | None = None


class LinearIssue(LinearObject):
    id: str
    identifier: str
    title: str
    url: str
    priority: float
    created_at: datetime
    updated_at: datetime
    team: LinearTeam
    state: WorkflowState
    labels: LinearPage[LinearLabel]
    inverse_relations: LinearPage[IssueRelation]
    description: str | None = None
    archived_at: datetime | None = None
    assignee: LinearUser | None = None
    delegate: LinearUser | None = None
    creator: LinearUser | None = None
    comments: LinearPage[LinearComment] | None = None  # only the ids of the latest
