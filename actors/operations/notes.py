"""The vault's Markdown: reading it, writing it without losing another's edit, and undoing one change."""

from collections.abc import Callable

from msgspec import Struct

from fleetlog.actors.instance import vault
from fleetlog.actors.instance.atomic import replace_file
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import Append, Selection, scan, string
from fleetlog.events.rules.merging import merged
from fleetlog.events.rules.setup import Files
from fleetlog.events.text import Text
from fleetlog.events.vault import IN_VAULT, SYSTEM_STATE, VAULT, FileRecorded


class Note(Struct, frozen=True):
    path: str
    content: str
    version: int  # a seq at which the note read so


def read_note(caller: Caller, typed: str) -> Note:
    path = vault.path_in(caller.instance, typed)
    if caller.is_past:
        content = string(caller.log, text) if (text := fold(caller.log, Files()).texts.get(path)) else None
    else:
        caller.recorder.record_notes([path])
        content = vault.read_note(caller.instance.root, path)
    if content is None:
        verb = "had" if caller.is_past else "has"
        raise Refused(f"The vault {verb} no {path.removeprefix(IN_VAULT)}. `fleetlog vault search` finds notes.")
    return Note(path.removeprefix(IN_VAULT), caller.log.masker.mask(content), caller.log.head())


def append_note(caller: Caller, typed: str, text: str) -> Note:
    def added(current: str) -> str:
        return current + ("\n" if current and not current.endswith("\n") else "") + _ended(text)

    return _write(caller, _writable(caller, typed), added)


def overwrite_note(caller: Caller, typed: str, text: str, version: int | None = None) -> Note:
    """Whatever changed since `version` is kept. A run that names none knew the note as it was when it began."""
    path, text = _writable(caller, typed), _ended(text)

    def rewritten(current: str) -> str:
        base = _known_to_run(caller, path) if version is None else text_at(caller, path, version)
        return text if base is None else merged(base, text, current)

    return _write(caller, path, rewritten, proposed=text)


def revert_note(caller: Caller, seq: int, changed: FileRecorded) -> Note:
    before = fold(caller.log, Files(), until=seq - 1).texts.get(changed.path)
    after = string(caller.log, changed.text) if changed.text else ""

    def undone(current: str) -> str | None:
        text = merged(after, string(caller.log, before) if before else "", current)
        return text if text or before else None

    return _write(caller, _writable(caller, changed.path, from_root=True), undone, cause=seq)


def write_generated(caller: Caller, path: str, text: str) -> Note:
    written = _write(caller, path, lambda _: text)
    (caller.instance.root / path).chmod(0o444)
    return written


def text_at(caller: Caller, path: str, seq: int) -> str:
    text = fold(caller.log, Files(), until=max(seq, 0)).texts.get(path)
    return string(caller.log, text) if text else ""


def _known_to_run(caller: Caller, path: str) -> str | None:
    if not (started := caller.cause):
        return None
    known = text_at(caller, path, started)
    for record in scan(caller.log, Selection(started, None, [VAULT])):
        if isinstance(event := record.event, FileRecorded) and (event.path, event.run) == (path, caller.run):
            known = string(caller.log, text) if (text := event.proposed or event.text) else ""
    return known


def _writable(caller: Caller, typed: str, *, from_root: bool = False) -> str:
    path = vault.path_in(caller.instance, typed.removeprefix(IN_VAULT) if from_root else typed)
    folder, owner, *rest = (*path.removeprefix(IN_VAULT).casefold().split("/"), "")
    if path.casefold() == SYSTEM_STATE.casefold():
        raise Refused("That note is generated. `fleetlog agent sync-system-state` writes it.")
    if folder == "agents" and (owner, rest[:1]) == ("_team", ["claude.md"]):
        caller.must_be_operator("change the team's handbook")
    if folder == "agents" and rest and owner not in ("_team", caller.agent):
        caller.must_be_operator("write in another agent's folder")
    return path


def _write(
    caller: Caller, path: str, edit: Callable[[str], str | None], proposed: str | None = None, cause: int | None = None
) -> Note:
    root = caller.instance.root
    with vault.turn(caller.instance):
        caller.recorder.record_notes([path], has_turn=True)
        current = vault.read_note(root, path)
        if (text := edit(current or "")) != current:
            _must_fit(caller, path, current or "", text or "", is_undoing=cause is not None)
            if text is None:
                (root / path).unlink()
            else:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                replace_file(root / path, text.encode(errors="replace"))
            recorded = FileRecorded(
                path=path,
                text=None if text is None else Text.of(text),
                run=caller.run,
                proposed=None if proposed is None or proposed == text else Text.of(proposed),
            )
            caller.log.append(Append([recorded], caller.by, cause))
    return Note(path.removeprefix(IN_VAULT), caller.log.masker.mask(text or ""), caller.log.head())


def _must_fit(caller: Caller, path: str, current: str, text: str, *, is_undoing: bool) -> None:
    if (size := Text.of(text).size) > vault.MAX_NOTE_BYTES:
        raise Refused(f"That would give the note {size:,} bytes, over the limit of 1 MiB. Start another.")
    cap = caller.settings.memory.hot_chars
    if vault.is_hot(path) and not is_undoing and len(text) > max(cap, len(current)):
        raise Refused(
            f"memory.md is in every prompt, so it can grow to {cap:,} characters, and that would make it {len(text):,}."
            " Shorten it, and keep the details as facts."
        )


def _ended(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return text if not text or text.endswith("\n") else f"{text}\n"
