"""Erasing texts, and every trace of them in `data/`."""

import mmap
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.leftover_files import remove_path
from fleetlog.actors.instance import vault
from fleetlog.actors.operations.audit.affected_sessions import AffectedSessions
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.replay.causes import appended_with
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.views import OnProgress, rebuild
from fleetlog.events.control import TextErased
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.codec import decode_event, texts_of
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.masking import MASK, MIN_SECRET_LENGTH, encoded_forms
from fleetlog.events.log.protocol import record_at
from fleetlog.events.rules.chat.inbox import Inbox, Turn
from fleetlog.events.rules.chat.turns import fail
from fleetlog.events.rules.fleet.configuration import PromptFilesState, SettingsState
from fleetlog.events.rules.runs.wording import attachment_path
from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.runs import RunFinished, RunStarted
from fleetlog.events.tasks import SCRIPTS, TaskCompleted
from fleetlog.events.text import Text
from fleetlog.events.vault import VaultFileRecorded

# A shorter text, such as "continue", is in many that are no copy of it.
_SHORTEST_COPIED = 12
_LONGEST_ENCODED = 10_000


class RedactionPlan(Struct, frozen=True):
    """The plan of a redaction: what will be erased, and what that affects. Making one changes nothing."""

    rows: set[int]  # of the log's table of texts
    needles: list[bytes]  # the text in each of its encodings
    events: dict[int, str]  # the types of those that point to a row, by seq
    notes: list[str]  # files that hold it still
    tasks: list[str]  # open ones, which must not run with a part missing
    messages: list[int]  # unanswered ones, likewise
    in_facts: list[int]  # events that have it outside their texts, where the chain covers it
    runs: set[str]  # whose sessions have it
    workdirs: set[str]  # of those runs, which may have been given it as a file


def plan_for_event(caller: Caller, seq: int, *, copies: bool = True) -> RedactionPlan:
    """Plan the erasure of an event's texts and, with `copies`, of the later texts that quote them."""
    caller.must_be_operator("erase a text")
    log = caller.log
    if not (record := record_at(log, seq)):
        raise Refused(f"The log's events are 1 to {log.head_seq()}. `fleetlog memory search` finds a message's seq.")
    if isinstance(record.event, RunStarted):
        raise Refused(f"Event {seq} only points to other events' texts. Name one of those, or use --secret.")
    if not (texts := texts_of(record.event)):
        raise Refused(f"Event {seq} is a {record.event.type}, which has no text. `fleetlog log` shows the events.")
    caller.recorder.record_notes()
    rows = set[int]()
    needles = list[bytes]()
    for text, body in zip(texts, log.bodies(texts), strict=True):
        if not body:
            continue
        rows.add(text.id)
        stripped = body.strip()
        if copies and len(stripped) >= _SHORTEST_COPIED:
            forms = _forms(stripped)
            needles += forms
            rows.update(row for form in forms for row in log.texts_containing(form, after=text.id))
    return _plan_redaction(caller, rows, needles)


def plan_for_secret(caller: Caller, secret: str) -> RedactionPlan:
    """Plan the erasure of every text that holds a secret."""
    caller.must_be_operator("erase a text")
    secret = secret.strip()
    if len(secret) < MIN_SECRET_LENGTH:
        raise Refused(f"A secret of under {MIN_SECRET_LENGTH} characters would match other words. Redact its event.")
    caller.recorder.record_notes()
    needles = _forms(secret.encode(errors="replace"))
    return _plan_redaction(caller, {row for needle in needles for row in caller.log.texts_containing(needle)}, needles)


def _forms(body: bytes) -> list[bytes]:
    encodings = encoded_forms(body.decode(errors="replace")) if len(body) <= _LONGEST_ENCODED else ()
    return sorted({body, *(form.encode() for form in encodings)}, key=len, reverse=True)


def _plan_redaction(fleet: OpenInstance, rows: set[int], needles: list[bytes]) -> RedactionPlan:
    events = {}
    in_facts = []
    sessions = AffectedSessions()
    lowered = [needle.lower() for needle in needles]  # tags are stored in lower case
    for seq, _, _, _, kind, _, _, stored, _ in fleet.log.rows():
        event = decode_event(kind, stored) if rows else None
        if event and _points_to(event, rows):
            events[seq] = kind
            if isinstance(event, RunFinished) and _points_to(event.reply, rows):
                rows = rows | _summaries_of(fleet, seq)
        if event:
            sessions.note(seq, event, has_the_text=seq in events)
        data = stored.lower()
        if any(needle in data for needle in lowered):
            in_facts.append(seq)
    rows = rows | {text.id for _, _, text in sessions.parts()}
    events = dict(sorted((events | {seq: kind for seq, kind, _ in sessions.parts()}).items()))
    notes = [path for path, text in fold(fleet.log, PromptFilesState()).texts.items() if text.id in rows]
    tasks, turns = _open_work(StateTracker(fleet.log), rows)
    return RedactionPlan(
        rows,
        needles,
        events,
        notes,
        [task.id for task in tasks],
        [turn.seq for _, turn in turns],
        in_facts,
        sessions.runs,
        sessions.workdirs,
    )


def _summaries_of(fleet: OpenInstance, seq: int) -> set[int]:
    """Return the rows of the task summaries made from a run's reply. They lack its control words, so are no copies."""
    end = record_at(fleet.log, seq)
    assert end
    following = (record.event for record in appended_with(fleet.log, end) if record.cause == end.cause)
    return {event.summary.id for event in following if isinstance(event, TaskCompleted) and event.summary}


def _open_work(folds: StateTracker, rows: set[int]) -> tuple[list[Task], list[tuple[Inbox, Turn]]]:
    tasks = [t for t in folds.add(Board()).tasks.values() if not (t.issue or t.parked) and _points_to(t.spec, rows)]
    inboxes = (folds.add(Inbox(agent)) for agent in folds.add(SettingsState()).ever)
    waiting = ((inbox, turn) for inbox in inboxes for turn in inbox.turns.values() if not (turn.run or turn.joined))
    return tasks, [
        (inbox, turn)
        for inbox, turn in waiting
        if any(each.message.text.id in rows for each in (turn, *inbox.joined_to(turn)))
    ]


def _points_to(value: object, rows: set[int]) -> bool:
    return any(text.id in rows for text in texts_of(value))


def _must_be_out_of_use(caller: Caller, folds: StateTracker, redaction: RedactionPlan) -> None:
    if not caller.instance.is_running():
        return
    for agent in (*folds.add(SettingsState()).ever, SCRIPTS):
        for run in filter(None, (work.run for work in folds.add(Inbox(agent)).work)):
            found = receipt(caller, run)
            has_read = _points_to([found.started, *(step.event for step in found.steps)], redaction.rows)
            if has_read or found.started.continues in redaction.runs:
                raise Refused(
                    f"Run {run} has read it, and could write it again. Run `fleetlog pause` and `stop`, then this."
                )


def redact(caller: Caller, redaction: RedactionPlan, on_progress: OnProgress | None = None) -> list[Path]:
    """Carry out a redaction, and return the files of `data/` that still have the text.

    With nothing left to erase, it still cleans up.
    """
    caller.must_be_operator("erase a text")
    log = caller.log
    instance = caller.instance
    folds = StateTracker(log)
    files = folds.add(PromptFilesState())
    scheduler = fold_scheduler_state(folds)

    def masked(path: str, text: Text) -> Event:
        """Record a note with the text masked.

        With the file's stamp, it is not read again until it is edited, and prompts keep the rest of it.
        """
        body = log.bodies([text])[0] or b""
        rest = body
        for needle in redaction.needles:
            rest = rest.replace(needle, MASK.encode())
        return VaultFileRecorded(
            path=path, text=Text.of(MASK if rest == body else rest), stamp=vault.stamp(instance.root / path)
        )

    def rule() -> list[Event]:
        rows = redaction.rows
        _must_be_out_of_use(caller, folds, redaction)
        tasks, waiting = _open_work(folds, rows)
        cause = "a text of it was erased, which `task update` can replace"
        return [
            *(TextErased(row=row) for row in sorted(rows) if log.salt_and_body(row)),
            *(masked(path, text) for path, text in files.texts.items() if text.id in rows),
            *(event for task in tasks for event in scheduler.transition(task, caller.by, caller.now()).park(cause, 0)),
            *(
                event
                for inbox, turn in waiting
                for event in fail(inbox, turn, "stopped", Text.of("Its text was erased."))
            ),
        ]

    # First, since a second try would no longer know what to look for.
    _find(instance.output_file, redaction.needles, overwrite=True)
    with vault.write_lock(instance):
        folds.decide(rule, caller.by)
    for workdir, seq in product(redaction.workdirs, redaction.events):
        remove_path(Path(workdir).resolve() / attachment_path(seq, ""))
    rebuild(caller, on_progress)
    log.database.scrub()
    # Closing a second handle of the log would drop this process's locks on it, and planning has searched it already.
    others = (file for file in instance.data.rglob("*") if not file.name.startswith(instance.log_file.name))
    return [file for file in others if _find(file, redaction.needles)]


def _find(path: Path, needles: Sequence[bytes], *, overwrite: bool = False) -> bool:
    """Say whether a file holds a needle, after overwriting each with stars if `overwrite` is set.

    The file is changed in place, since a running fleet has its output file open.
    """
    if not path.is_file() or not path.stat().st_size:
        return False
    access = mmap.ACCESS_WRITE if overwrite else mmap.ACCESS_READ
    with path.open("r+b" if overwrite else "rb") as file, mmap.mmap(file.fileno(), 0, access=access) as content:
        for needle in needles if overwrite else ():
            place = 0
            while (place := content.find(needle, place)) >= 0:
                end = place + len(needle)
                content[place:end] = b"*" * len(needle)
                place = end
        return any(content.find(needle, 0) >= 0 for needle in needles)
