"""Facts and procedures, and searching them beside the vault's notes."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.memory.notes import VaultNote, overwrite_note
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.validation import checked_label
from fleetlog.actors.operations.views import query_scratch_view, query_views
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.facts import FACTS, FactWritten
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import EventFilter, read_string, record_at, scan
from fleetlog.events.rules.memory.facts import FactsState, classify, normalise_category, title_of
from fleetlog.events.text import Text
from fleetlog.events.vault import PROCEDURES, VAULT
from fleetlog.projections.knowledge import KNOWLEDGE, Kind, KnowledgeEntry, KnowledgeQuery
from fleetlog.projections.phrases import highlights, parse

ALL_KINDS: tuple[Kind, ...] = ("fact", "procedure", "note")
_MAX_CHARACTERS = 100_000
_MAX_TAGS = 50
_EXCERPT = 1200


class FactDraft(Struct, frozen=True, kw_only=True):
    """A fact as a caller gives it, before it is checked."""

    content: str
    title: str | None = None
    agent: str | None = None
    category: str | None = None
    tags: Sequence[str] = ()
    supersedes: str | None = None
    source: str | None = None
    task: str | None = None


class KnowledgeHit(KnowledgeEntry, frozen=True):
    """A fact, a procedure or a note that a search found, with its text."""

    truncated: bool = False  # the content is the part around the first match
    source: str | None = None
    task: str | None = None


def write_fact(caller: Caller, fact: FactDraft, key: str | None = None) -> FactWritten:
    """Check and append a fact. One that supersedes another inherits its owner, category and tags, unless given."""
    agent = caller.known_agent(fact.agent) if fact.agent else caller.principal.agent
    if caller.principal.agent not in (None, agent):
        caller.must_be_operator("write another agent's facts")
    words = f"{fact.title or ''}\n{fact.content}"
    if not fact.content.strip() or len(words) > _MAX_CHARACTERS or len(fact.tags) > _MAX_TAGS:
        raise Refused(f"A fact has some content, of up to {_MAX_CHARACTERS:,} characters, and up to {_MAX_TAGS} tags.")
    category = (
        checked_label(caller, "category", normalise_category(fact.category)) if fact.category else classify(words)
    )
    folds = StateTracker(caller.log)
    facts = folds.add(FactsState())

    def rule() -> list[Event]:
        older = fact.supersedes and facts.current(fact.supersedes)
        if older and facts.owners[older] not in (None, agent):
            caller.must_be_operator("supersede another agent's fact")
        earlier = _event_of_fact(caller, older) if older else None
        tags = tuple(
            dict.fromkeys(checked_label(caller, "tag", tag.strip().lstrip("#")) for tag in fact.tags if tag.strip())
        )
        written = FactWritten(
            fact=facts.next_id,
            agent=agent or (facts.owners[older] if older else None),
            category=earlier.category if earlier and not fact.category else category,
            title=Text.of(fact.title or title_of(caller.log.masker.mask(fact.content))),
            content=Text.of(fact.content),
            tags=tags or (earlier.tags if earlier else ()),
            supersedes=older or None,
            source=Text.of(fact.source) if fact.source else None,
            task=checked_label(caller, "task's id", fact.task).upper() if fact.task else None,
        )
        return [written]

    [record] = folds.decide(rule, caller.by, key=key)
    assert isinstance(record.event, FactWritten)
    return record.event


def _event_of_fact(fleet: OpenInstance, fact: str) -> FactWritten | None:
    found = (record.event for record in scan(fleet.log, EventFilter(streams=[FACTS], having=("fact", fact))))
    return next((event for event in found if isinstance(event, FactWritten)), None)


def write_procedure(caller: Caller, name: str, content: str) -> VaultNote:
    name = name.strip().removesuffix(".md")
    if not re.fullmatch(r"\w[\w .-]{0,79}", name):
        raise Refused("A procedure's name has up to 80 letters, digits, spaces and . - characters. Choose another.")
    return overwrite_note(caller, f"{PROCEDURES}/{name}.md", content)


def search_knowledge(
    caller: Caller,
    query: str | None,
    limit: int,
    kinds: tuple[Kind, ...] = ALL_KINDS,
    agent: str | None = None,
    category: str | None = None,
    *,
    superseded: bool = False,
) -> list[KnowledgeHit]:
    """Search the facts, procedures and notes. With no query, list them."""
    if kinds != ("fact",) and not caller.is_past:
        caller.recorder.record_notes()
    query = query and query.encode(errors="replace").decode()
    agent = caller.current_or_removed_agent(agent) if agent else None
    category = normalise_category(category) if category else None
    question = KnowledgeQuery(query, limit, kinds, agent, category, superseded)
    entries = (
        query_scratch_view(caller, question, KNOWLEDGE, [FACTS, VAULT])
        if caller.is_past
        else query_views(caller, question)
    )
    return [_hit(caller, entry, query) for entry in entries]


def _hit(fleet: OpenInstance, entry: KnowledgeEntry, query: str | None) -> KnowledgeHit:
    content = read_string(fleet.log, Text(entry.content))
    title = read_string(fleet.log, Text(entry.title)) if entry.title else entry.id
    truncated = entry.kind == "note" and len(content) > _EXCERPT
    if truncated:
        spans = highlights(node, content) if query and (node := parse(query)) else []
        start = max(spans[0][0] - _EXCERPT // 4, 0) if spans else 0
        content = content[start : start + _EXCERPT]
    found = replace(KnowledgeHit(**asdict(entry), truncated=truncated), title=title, content=content)
    if (record := record_at(fleet.log, entry.seq)) and isinstance(fact := record.event, FactWritten):
        return replace(found, source=read_string(fleet.log, fact.source) if fact.source else None, task=fact.task)
    return found
