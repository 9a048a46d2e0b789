"""Who changed what in the vault, and undoing one change."""

from collections import deque
from datetime import datetime
from difflib import unified_diff

from msgspec import Struct

from fleetlog.actors.instance import vault
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.memory.notes import revert_note
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.facts import FACTS, FactRetracted, FactWritten
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.masking import MASK
from fleetlog.events.log.protocol import EventFilter, read_string, record_at, scan
from fleetlog.events.rules.memory.facts import FactsState
from fleetlog.events.text import Text
from fleetlog.events.vault import IN_VAULT, VAULT, VaultFileRecorded


class VaultChange(Struct, frozen=True):
    """One change of a note or a fact, with its diff."""

    seq: int
    time: datetime
    by: str
    path: str  # or a fact's id
    run: str | None
    reverts: int | None
    diff: list[str]


def history(fleet: OpenInstance, typed: str | None, limit: int) -> list[VaultChange]:
    """Return the latest changes, in order: of one note, or of all notes and facts."""
    path = vault.note_path(fleet.instance, typed) if typed else None
    fleet.recorder.record_notes([path] if path else None)
    texts: dict[str, Text | None] = {}
    latest: deque[tuple[Record, Text | None]] = deque(maxlen=limit)
    for record in scan(fleet.log, EventFilter(streams=[VAULT] if path else [VAULT, FACTS])):
        if not isinstance(event := record.event, VaultFileRecorded):
            latest.append((record, None))
        elif event.path.startswith(IN_VAULT) and path in (None, event.path):
            latest.append((record, texts.get(event.path)))
            texts[event.path] = event.text
    return [_change(fleet, record, before) for record, before in latest]


def _change(fleet: OpenInstance, record: Record, before: Text | None) -> VaultChange:
    def lines(text: Text | None) -> list[str]:
        return read_string(fleet.log, text).splitlines() if text else []

    event = record.event
    run = None
    if isinstance(event, VaultFileRecorded):
        diff = [line for line in list(unified_diff(lines(before), lines(event.text), n=0))[2:] if line[0] != "@"]
        name = event.path.removeprefix(IN_VAULT)
        run = event.run
        if event.unreadable:
            diff = ["(it cannot be read: it is not UTF-8, or over 1 MiB)"]
    elif isinstance(event, FactWritten):
        name = event.fact
        diff = [f"-{event.supersedes}"] if event.supersedes else []
        diff += [f"+{line}" for line in lines(event.content)]
    else:
        name = getattr(event, "fact", "?")
        diff = [f"-{name}"]
    return VaultChange(record.seq, record.time, record.by, name, run, record.cause, diff)


def revert(caller: Caller, seq: int) -> tuple[str, bool]:
    """Undo one change, and keep every later one.

    Returns the note's path or the fact's id, and whether the note's file now holds a mask.
    """
    caller.must_be_operator("revert a change")
    record = record_at(caller.log, seq)
    match record and record.event:
        case VaultFileRecorded(path=path) as changed if path.startswith(IN_VAULT):
            head_seq = caller.log.head_seq()
            note = revert_note(caller, seq, changed)
            if not any(each.cause == seq for each in scan(caller.log, EventFilter(head_seq, None, [VAULT]))):
                raise Refused(f"Nothing of change {seq} is left in {note.path}. `fleetlog vault history` shows why.")
            return note.path, MASK in (vault.read_note(caller.instance.root, path) or "")
        case FactWritten(fact=fact, supersedes=older):
            folds = StateTracker(caller.log)
            facts = folds.add(FactsState())
            folds.decide(lambda: [FactRetracted(fact=facts.current(fact), restores=older)], caller.by, seq)
            return fact, False
    raise Refused(f"Event {seq} is no change of the vault. `fleetlog vault history` lists those.")
