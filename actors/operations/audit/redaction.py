"""Erasing texts, and every trace of them in `data/`."""

from itertools import product
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.leftover_files import remove_path
from fleetlog.actors.instance import vault
from fleetlog.actors.operations.audit.affected_sessions import AffectedSessions
from fleetlog.actors.operations.audit.daily_backups import replace_daily_backups
from fleetlog.actors.operations.audit.erasure_list import list_erasures
from fleetlog.actors.operations.audit.other_copies import copies_from_before, last_erasure
from fleetlog.actors.operations.audit.rebuilding import rebuild
from fleetlog.actors.operations.audit.stored_forms import SHORTEST_COPIED, StoredFormSearch, replies_behind
from fleetlog.actors.operations.audit.traces import blot_log_lines, files_holding
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.views import OnProgress
from fleetlog.events.control import TextErased
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.codec import decode_event, texts_of
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.masking import MASK, MIN_SECRET_LENGTH
from fleetlog.events.log.protocol import read_string, record_at
from fleetlog.events.log.texts import text_reference
from fleetlog.events.rules.chat.inbox import Inbox, Turn
from fleetlog.events.rules.chat.turns import fail
from fleetlog.events.rules.fleet.configuration import PromptFilesState, SettingsState
from fleetlog.events.rules.parsing.copies import blotted, holds, places, squeezed
from fleetlog.events.rules.runs.wording import attachment_path
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runs import RunStarted
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text
from fleetlog.events.vault import VaultFileRecorded


class RedactionPlan(Struct, frozen=True):
    """The plan of a redaction: what will be erased, and what that affects. Making one changes nothing."""

    rows: set[int]  # of the log's table of texts
    needles: list[str]  # what is also sought within other texts, without its white space
    events: dict[int, str]  # the types of those that point to a row, by seq
    notes: list[str]  # files that hold it still
    tasks: list[str]  # open ones, which must not run with a part missing
    messages: list[int]  # unanswered ones, likewise
    in_facts: list[int]  # events that have it outside their texts, where the chain covers it
    runs: set[str]  # whose sessions have it
    workdirs: set[str]  # of those runs, which may have been given it as a file


class RedactionResult(Struct, frozen=True):
    """What a redaction did to the backups, and where the text may still be."""

    replaced_backups: int
    backup_problem: str | None
    other_copies: list[Path]  # backups and exports from before it
    leftovers: list[Path]  # the files of `data/` that have the text


def plan_for_event(caller: Caller, seq: int, *, copies: bool = True) -> RedactionPlan:
    """Plan the erasure of an event's texts in every form and, with `copies`, of the texts that quote them."""
    caller.must_be_operator("erase a text")
    log = caller.log
    if not (record := record_at(log, seq)):
        raise Refused(f"The log's events are 1 to {log.head_seq()}. `fleetlog memory search` finds a message's seq.")
    if isinstance(record.event, RunStarted):
        raise Refused(f"Event {seq} only points to other events' texts. Name one of those, or use --secret.")
    if not (texts := texts_of(record.event)):
        raise Refused(f"Event {seq} is a {record.event.type}, which has no text. `fleetlog log` shows the events.")
    caller.recorder.record_notes()
    texts += replies_behind(log, record)
    bodies = {text.id: body for text, body in zip(texts, log.bodies(texts), strict=True) if body}
    own = {row: found for row, body in bodies.items() if (found := squeezed(body.decode(errors="replace")))}
    needles = [text for text in own.values() if copies and len(text) >= SHORTEST_COPIED]
    return plan_for_rows(caller, StoredFormSearch(log, list(own.values()), needles).rows() if own else set(), needles)


def plan_for_secret(caller: Caller, secret: str) -> RedactionPlan:
    """Plan the erasure of every text that holds a secret."""
    caller.must_be_operator("erase a text")
    secret = squeezed(secret)
    if len(secret) < MIN_SECRET_LENGTH:
        raise Refused(f"A secret of under {MIN_SECRET_LENGTH} characters would match other words. Redact its event.")
    caller.recorder.record_notes()
    return plan_for_rows(caller, StoredFormSearch(caller.log, [], [secret]).rows(), [secret])


def plan_for_rows(fleet: OpenInstance, rows: set[int], needles: list[str]) -> RedactionPlan:
    """Plan the erasure of some rows of texts, and of the sessions that have read them."""
    events = {}
    in_facts = []
    sessions = AffectedSessions()
    lowered = [needle.lower() for needle in needles]  # tags are stored in lower case
    for seq, _, _, _, kind, _, _, stored, _ in fleet.log.rows():
        event = decode_event(kind, stored) if rows else None
        if event and _points_to(event, rows):
            events[seq] = kind
        if event:
            sessions.note(seq, event, has_the_text=seq in events)
        if lowered and holds(stored.decode(errors="replace").lower(), *lowered):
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


def redact(caller: Caller, redaction: RedactionPlan, on_progress: OnProgress | None = None) -> RedactionResult:
    """Carry out a redaction. With nothing left to erase, it still cleans up after one that was cut off."""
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
        body = rest = read_string(log, text)
        for needle in redaction.needles:
            rest = blotted(rest, places(rest, needle), MASK)
        return VaultFileRecorded(
            path=path, text=Text.of(MASK if rest == body else rest), stamp=vault.stamp(instance.root / path)
        )

    def rule() -> list[Event]:
        rows = redaction.rows
        _must_be_out_of_use(caller, folds, redaction)
        tasks, waiting = _open_work(folds, rows)
        cause = "a text of it was erased, which `task update` can replace"
        stored = {row: text_reference(row, *found) for row in sorted(rows) if (found := log.salt_and_body(row))}
        list_erasures(instance, stored.values())
        return [
            *(TextErased(row=row) for row in stored),
            *(masked(path, text) for path, text in files.texts.items() if text.id in rows),
            *(event for task in tasks for event in scheduler.transition(task, caller.by, caller.now()).park(cause, 0)),
            *(
                event
                for inbox, turn in waiting
                for event in fail(inbox, turn, "stopped", Text.of("Its text was erased."))
            ),
        ]

    # First, since a second try would no longer know what to look for.
    blot_log_lines(instance, redaction.needles)
    with vault.write_lock(instance):
        folds.decide(rule, caller.by)
    for workdir, seq in product(redaction.workdirs, redaction.events):
        remove_path(Path(workdir).resolve() / attachment_path(seq, ""))
    rebuild(caller, on_progress)
    log.database.scrub()
    erasure = last_erasure(caller)
    replaced, problem = 0, None
    try:
        replaced = replace_daily_backups(caller, erasure)
    except (Refused, OSError) as error:
        problem = str(error)
    return RedactionResult(
        replaced, problem, copies_from_before(caller, erasure), files_holding(instance, redaction.needles)
    )
