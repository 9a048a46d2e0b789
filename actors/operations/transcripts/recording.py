"""Importing the operator's session in an agent's `shell` as it goes, since its home folder may be temporary."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from fleetlog.actors.host.locks import locked
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.transcripts.importing import SOURCES, ChangedHistoryFile, TranscriptImport
from fleetlog.actors.operations.transcripts.readers.progress import ImportProgress
from fleetlog.events.errors import Refused
from fleetlog.events.transcripts import TranscriptStep


class ShellRecording(TranscriptImport):
    """An import of only the steps that are made in one project from now on.

    The home may be the operator's own, whose other history nobody has asked for. So its progress is not saved either.
    """

    def __init__(self, caller: Caller, env: Mapping[str, str], workdir: Path, *, follows_links: bool) -> None:
        folders = [source.folder.path(env) for source in SOURCES]
        super().__init__(caller, [each.resolve() for each in folders] if follows_links else folders)
        self._progress = ImportProgress()
        self._since = caller.now() - timedelta(seconds=1)  # a file's time is coarser than the clock
        self._project = workdir.resolve()

    def catch_up(self) -> None:
        """Import what is new. A failure, such as a full disk, waits for the next pass."""
        with suppress(Refused):
            self._pass()

    def finish(self) -> list[str]:
        """Import the rest, and say what could not be."""
        self.report.unreadable, self.report.skipped = {}, []
        self._pass()
        skipped = (f"{each.count} lines of {each.file} are {each.reason}" for each in self.report.skipped)
        unread = (f"{file} cannot be read ({why})" for file, why in self.report.unreadable.items())
        return [f"The transcript is not whole: {each}." for each in (*unread, *skipped)]

    def _pass(self) -> None:
        with locked(self._caller.instance.transcripts_lock):
            for _ in self.steps():
                pass

    def _changed_files(self) -> Iterator[ChangedHistoryFile]:
        new = (file for file in super()._changed_files() if file.stamp[1] / 10**9 >= self._since.timestamp())
        return (file for file in new if os.path.realpath(file.path) == file.path)

    def _commit(self) -> None:
        def is_of_this_shell(step: object) -> bool:
            if not isinstance(step, TranscriptStep):
                return True
            return step.occurred_at >= self._since and Path(step.project).resolve().is_relative_to(self._project)

        self._batch.appends = [each for each in self._batch.appends if all(map(is_of_this_shell, each.events))]
        super()._commit()

    def _save(self) -> float:
        return time.monotonic()
