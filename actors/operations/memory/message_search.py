"""Searching and reading what was said."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict, replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.views import OnProgress, ask
from fleetlog.events.log.protocol import strings
from fleetlog.events.text import Text
from fleetlog.projections.messages import MessageCounts, MessageCountsQuery, MessageRow, RecentMessagesQuery
from fleetlog.projections.phrases import highlights, parse
from fleetlog.projections.search import SearchQuery


class SearchScope(Struct, frozen=True):
    agent: str | None = None
    private: bool = False  # the private conversations, in place of the shared ones
    conversation: str | None = None


class MessageHit(MessageRow, frozen=True, omit_defaults=True):
    highlights: list[tuple[int, int]] | None = None  # offsets into the text, in characters


class MemoryStats(Struct, frozen=True):
    messages: int
    first: datetime | None
    last: datetime | None
    events: int
    log_bytes: int
    agents: list[MessageCounts]


def search(
    caller: Caller, query: str, scope: SearchScope, limit: int, on_progress: OnProgress | None = None
) -> list[MessageHit]:
    query, agent = query.encode(errors="replace").decode(), _agent(caller, scope)
    if (node := parse(query)) is None:
        return []
    hits = _with_texts(caller, ask(caller, SearchQuery(query, limit, agent, scope.private), on_progress))
    return [MessageHit(**asdict(hit), highlights=highlights(node, hit.text)) for hit in hits]


def recent(caller: Caller, scope: SearchScope, limit: int, on_progress: OnProgress | None = None) -> list[MessageHit]:
    """The oldest of them first."""
    found = ask(
        caller, RecentMessagesQuery(limit, _agent(caller, scope), scope.private, scope.conversation), on_progress
    )
    return [MessageHit(**asdict(said)) for said in _with_texts(caller, found)]


def stats(caller: Caller, on_progress: OnProgress | None = None) -> MemoryStats:
    tallies, file = ask(caller, MessageCountsQuery(), on_progress), caller.instance.log_file
    return MemoryStats(
        messages=sum(tally.messages for tally in tallies),
        first=min((tally.first for tally in tallies), default=None),
        last=max((tally.last for tally in tallies), default=None),
        events=caller.log.head(),
        log_bytes=sum(part.stat().st_size for part in (file, file.with_name(f"{file.name}-wal")) if part.exists()),
        agents=tallies,
    )


def _agent(caller: Caller, scope: SearchScope) -> str | None:
    agent = caller.past_agent(scope.agent) if scope.agent else None
    if scope.private and caller.principal.agent:
        if agent not in (None, caller.principal.agent):
            caller.must_be_operator("read another agent's private conversations")
        return caller.principal.agent
    return agent


def _with_texts(fleet: OpenInstance, found: list[MessageRow]) -> list[MessageRow]:
    texts = strings(fleet.log, (Text(said.text) for said in found))
    return [replace(said, text=text) for said, text in zip(found, texts, strict=True)]
