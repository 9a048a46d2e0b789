"""What Linear answers, as far as Fleetlog reads it."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Shape(Struct, rename="camel"):
    pass


class PageInfo(Shape):
    has_next_page: bool = False
    end_cursor: str | None = None


class Page(Shape, Generic[T]):
    nodes: list[T]
    page_info: PageInfo


class User(Shape):
    id: str
    name: str = ""
    display_name: str = ""
    app: bool = False


class Team(Shape):
    id: str
    key: str


class WorkflowState(Shape):
    id: str
    name: str
    type: str

    @property
    def is_closed(self) -> bool:
        return self.type in ("completed", "canceled", "duplicate")


class Label(Shape):
    name: str
    id: str = ""
    team: Team | None = None


class Related(Shape):
    identifier: str
    state: WorkflowState
    description: str | None = None


class Relation(Shape):
    type: str
    issue: Related


class Remark(Shape):
    id: str
    body: str = ""
    created_at: datetime | None = None
    user: User | None = None


class Change(Shape):
    created_at: datetime
    actor_id: str | None = None
    to_state: WorkflowState | None = None


class RemoteIssue(Shape):
    id: str
    identifier: str
    title: str
    url: str
    priority: float
    created_at: datetime
    updated_at: datetime
    team: Team
    state: WorkflowState
    labels: Page[Label]
    inverse_relations: Page[Relation]
    description: str | None = None
    archived_at: datetime | None = None
    assignee: User | None = None
    delegate: User | None = None
    creator: User | None = None
    comments: Page[Remark] | None = None  # only the ids of the latest
