"""Notices edits that were made to the vault from outside, and appends them."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property, partial

from fleetlog.actors.instance import vault
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.fleet.configuration import PromptFilesState, prompt_layers
from fleetlog.events.text import Text
from fleetlog.events.vault import IN_VAULT, VaultFileRecorded

# A file does not say who edited it.
OUTSIDE = "outside"
# A file's time is coarse, so a second write just after the first may leave its stamp (size and time) unchanged.
_SETTLED_NS = 2 * 10**9
_BATCH_SIZE = 20


class VaultEditRecorder:
    """Keeps the log's copy of the notes and prompt files in step with the files on disk."""

    def __init__(self, instance: Instance, log: SqliteEventLog) -> None:
        self._instance = instance
        self._log = log
        self._folds = StateTracker(log)
        self._checked: dict[str, tuple[str, Text | None]] = {}  # a stamp at which the file was that text

    @cached_property
    def _files(self) -> PromptFilesState:
        return self._folds.add(PromptFilesState())

    def record_layers(self, agent: str) -> None:
        """Append whichever of an agent's prompt files changed.

        One that cannot be read is refused, since a run must not go on with an old one.
        """
        paths = []
        for layer in prompt_layers(agent):
            for path in layer:
                paths.append(path)
                if self._stamp(path):
                    break
        self._record(paths, holds_lock=False, strict=True)

    def record(self, paths: Sequence[str] | None, *, holds_lock: bool) -> None:
        """Append whichever of these notes changed, or of all.

        With `holds_lock`, the caller holds the vault's lock.
        """
        if paths is None:
            known = [path for path in (*self._files.texts, *self._files.unreadable) if path.startswith(IN_VAULT)]
            paths = list(dict.fromkeys((*vault.scan(self._instance), *known)))
        self._record(paths, holds_lock=holds_lock, strict=False)

    def _record(self, paths: Sequence[str], *, holds_lock: bool, strict: bool) -> None:
        _ = self._files  # the first access adds the state to the folds
        self._folds.catch_up()
        maybe_changed = [path for path in paths if not self._is_as_recorded(path, strict)]
        for start in range(0, len(maybe_changed), _BATCH_SIZE):
            with nullcontext() if holds_lock else vault.write_lock(self._instance):
                self._folds.catch_up()
                self._folds.decide(partial(self._changes, maybe_changed[start : start + _BATCH_SIZE], strict), OUTSIDE)

    def _is_as_recorded(self, path: str, strict: bool) -> bool:
        stamp = self._stamp(path)
        text = self._files.texts.get(path)
        if stamp is None:
            return text is None and path not in self._files.unreadable
        is_unreadable = not strict and self._checked.get(path) == (stamp, None)
        return (
            stamp == self._files.stamps.get(path)
            or is_unreadable
            or (bool(text) and self._checked.get(path) == (stamp, text))
        )

    def _changes(self, paths: Sequence[str], strict: bool) -> list[Event]:
        changes: list[Event] = []
        for path in paths:
            stamp = self._stamp(path)
            recorded = self._files.texts.get(path)
            stamp = stamp if stamp and time.time_ns() - int(stamp.partition(":")[2]) > _SETTLED_NS else None
            try:
                note = vault.read_note(self._instance.root, path)
            except Refused:
                if strict:
                    raise
                self._checked[path] = stamp or "", None
                if path not in self._files.unreadable:
                    changes.append(VaultFileRecorded(path=path, text=None, unreadable=True))
                continue
            body = None if note is None else self._log.masker.mask_bytes(note.encode())
            if path in self._files.unreadable or body != (self._log.bodies([recorded])[0] if recorded else None):
                changes.append(VaultFileRecorded(path=path, text=None if body is None else Text.of(body), stamp=stamp))
            elif stamp and recorded:
                self._checked[path] = stamp, recorded
        return changes

    def _stamp(self, path: str) -> str | None:
        return vault.stamp(f"{self._instance.root}/{path}")
