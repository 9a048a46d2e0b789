"""Imports another system's facts, and on a later run what has become of them there."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct

from fleetlog.actors.operations.migrate.migration import DataImport, digest
from fleetlog.events.event import Event
from fleetlog.events.facts import FactRetracted, FactWritten
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import record_at
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.memory.facts import FactsState, classify, normalise_category, title_of
from fleetlog.events.text import Text


class FactToImport(Struct, frozen=True, kw_only=True):
    """A fact as the other system has it."""

    id: str  # the same in each run, and in no other source
    place: str  # where a person finds it
    content: str
    category: str
    created: str
    source: str
    title: str = ""
    agent: str | None = None
    tags: Sequence[str] = ()
    holds: bool = True  # False once it was superseded or retracted there
    replaces: str | None = None


def import_facts(migration: DataImport, source_facts: Sequence[FactToImport]) -> None:
    """Import facts. One that no longer holds comes too, as superseded or retracted."""
    log = migration.caller.log
    folds = StateTracker(migration.caller.log)
    facts = folds.add(FactsState())
    new = set[str]()
    for original in source_facts:
        key = f"{_prefix(original.id)}{digest(original.title, original.content, original.category, original.tags)}"
        if not original.content.strip() or len(original.content) > MAX_MESSAGE_BYTES:
            migration.leave_out(f"{original.place} is empty, or over 1 MiB.")
        elif not log.keys_with_prefix(key) and migration.adds("fact" if original.holds else "outdated fact"):
            new.add(original.id)
            folds.decide(partial(_write, migration, facts, original), migration.caller.by, key=key)
    for original in (original for original in source_facts if not original.holds):
        key = f"import/fact-ended/{original.id}"
        if log.keys_with_prefix(key) or not (fact := _current_fact(migration, facts, original.id)):
            continue
        if original.id in new or migration.adds("retraction"):
            folds.decide(partial(_retract, facts, fact), migration.caller.by, key=key)


def _write(migration: DataImport, facts: FactsState, original: FactToImport) -> list[Event]:
    supersedes = _current_fact(migration, facts, original.id)
    if not supersedes and original.replaces:
        supersedes = _current_fact(migration, facts, original.replaces)
    written = FactWritten(
        fact=facts.next_id,
        agent=original.agent,
        category=normalise_category(migration.label(original.category)) or classify(original.content),
        title=Text.of(original.title or title_of(migration.caller.log.masker.mask(original.content))),
        content=Text.of(original.content),
        tags=tuple(dict.fromkeys(filter(None, map(migration.label, original.tags)))),
        supersedes=supersedes,
        source=Text.of(original.source),
        occurred_at=_time(original.created),
    )
    return [written]


def _time(created: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(created)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _retract(facts: FactsState, fact: str) -> list[Event]:
    return [] if fact in facts.replaced else [FactRetracted(fact=fact)]


def _current_fact(migration: DataImport, facts: FactsState, source_id: str) -> str | None:
    """Return the fact that was last imported for a source's id, unless it has been replaced since."""
    seqs = migration.caller.log.keys_with_prefix(_prefix(source_id)).values()
    record = record_at(migration.caller.log, max(seqs)) if seqs else None
    if record and isinstance(record.event, FactWritten) and record.event.fact not in facts.replaced:
        return record.event.fact
    return None


def _prefix(source_id: str) -> str:
    return f"import/fact/{source_id}/"
