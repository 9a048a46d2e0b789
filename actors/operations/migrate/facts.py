"""Writing another system's facts, and following what has become of them there."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct

from fleetlog.actors.operations.migrate.migration import Migration, digest
from fleetlog.events.event import Event
from fleetlog.events.facts import FactRetracted, FactWritten
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import record_at
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.memory.facts import Facts, category_named, classify, title_of
from fleetlog.events.text import Text


class SourceFact(Struct, frozen=True, kw_only=True):
    id: str  # the same in each run, and in no other source
    place: str  # where a person finds it
    content: str
    category: str
    created: str
    source: str
    title: str = ""
    agent: str | None = None
    tags: Sequence[str] = ()
    holds: bool = True
    replaces: str | None = None


def carry_facts(move: Migration, olds: Sequence[SourceFact]) -> None:
    """One that no longer holds comes too, as superseded or retracted."""
    log, folds = move.caller.log, Folds(move.caller.log)
    facts, new = folds.add(Facts()), set[str]()
    for old in olds:
        key = f"{_prefix(old.id)}{digest(old.title, old.content, old.category, old.tags)}"
        if not old.content.strip() or len(old.content) > MAX_MESSAGE_BYTES:
            move.leave_out(f"{old.place} is empty, or over 1 MiB.")
        elif not log.keys_under(key) and move.adds("fact" if old.holds else "outdated fact"):
            new.add(old.id)
            folds.decide(partial(_write, move, facts, old), move.caller.by, key=key)
    for old in (old for old in olds if not old.holds):
        key = f"import/fact-ended/{old.id}"
        if log.keys_under(key) or not (fact := _holding(move, facts, old.id)):
            continue
        if old.id in new or move.adds("retraction"):
            folds.decide(partial(_retract, facts, fact), move.caller.by, key=key)


def _write(move: Migration, facts: Facts, old: SourceFact) -> list[Event]:
    written = FactWritten(
        fact=facts.next_id,
        agent=old.agent,
        category=category_named(move.label(old.category)) or classify(old.content),
        title=Text.of(old.title or title_of(move.caller.log.masker.mask(old.content))),
        content=Text.of(old.content),
        tags=tuple(dict.fromkeys(filter(None, map(move.label, old.tags)))),
        supersedes=_holding(move, facts, old.id) or (_holding(move, facts, old.replaces) if old.replaces else None),
        source=Text.of(old.source),
        occurred_at=_time(old.created),
    )
    return [written]


def _time(created: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(created)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _retract(facts: Facts, fact: str) -> list[Event]:
    return [] if fact in facts.replaced else [FactRetracted(fact=fact)]


def _holding(move: Migration, facts: Facts, old: str) -> str | None:
    """The fact that was last made of an old one, unless it has been replaced since."""
    seqs = move.caller.log.keys_under(_prefix(old)).values()
    record = record_at(move.caller.log, max(seqs)) if seqs else None
    if record and isinstance(record.event, FactWritten) and record.event.fact not in facts.replaced:
        return record.event.fact
    return None


def _prefix(old: str) -> str:
    return f"import/fact/{old}/"
