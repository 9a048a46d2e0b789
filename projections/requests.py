"""What can be asked of the views' owner, and what it says back. One line of JSON each."""

from collections.abc import Iterator
from threading import Lock
from time import sleep
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, Struct

from fleetlog.projections.budget import QuotaHistoryQuery
from fleetlog.projections.conversations import ConversationsQuery, TurnsQuery
from fleetlog.projections.issues import IssueHistoriesQuery
from fleetlog.projections.knowledge import KnowledgeQuery
from fleetlog.projections.messages import MessageCountsQuery, RecentMessagesQuery
from fleetlog.projections.runs import ActivityQuery, RunsQuery
from fleetlog.projections.search import SearchQuery
from fleetlog.projections.spending import SpendingQuery

if TYPE_CHECKING:
    from fleetlog.projections.store import ViewStore

TOO_SLOW = 3  # the exit code of a user's query that ran out of time

AnyQuery = (
    SearchQuery
    | RecentMessagesQuery
    | MessageCountsQuery
    | ConversationsQuery
    | TurnsQuery
    | RunsQuery
    | ActivityQuery
    | QuotaHistoryQuery
    | SpendingQuery
    | IssueHistoriesQuery
    | KnowledgeQuery
)


class ViewRequest(Struct, frozen=True):
    query: AnyQuery | None
    through: int  # the seq that the answer must have seen
    patient: bool = True  # else it is answered after one batch, however far that reached
    rebuild: bool = False


class ViewResponse(Struct, frozen=True, omit_defaults=True):
    """Any number of these tell of progress, and the last has an answer or a refusal."""

    position: int
    answer: Raw = Raw()
    refusal: str | None = None


def replies(store: "ViewStore", request: ViewRequest, turn: Lock) -> Iterator[ViewResponse]:
    """`turn` is held for one batch at a time, so that a long rebuild keeps no impatient request waiting."""
    if request.rebuild:
        with turn:
            store.clear()
    while True:
        with turn:
            more = store.position < request.through and store.advance()
            if not (more and request.patient and store.position < request.through):
                answer: Any = store.answer(request.query) if request.query else None  # type: ignore[misc]
                last = ViewResponse(store.position, Raw(msgspec.json.encode(answer)))
                break
        yield ViewResponse(store.position)
        sleep(0.001)  # a lock is not fair by itself
    yield last
