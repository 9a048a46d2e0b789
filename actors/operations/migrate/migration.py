"""One run of an import: what it has added, what it could not, and what earlier runs brought."""

import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduling.schedule import set_paused
from fleetlog.actors.operations.views import OnProgress
from fleetlog.events.errors import Refused


class DamagedImportSource(Refused):
    """A refusal to read one file of the source. The import goes on with the others."""


@dataclass
class DataImportReport:
    """What an import added, left out and could not read, and its advice to the operator."""

    added: Counter[str] = field(default_factory=Counter)  # under a noun, such as "message"
    left_out: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass
class DataImport:
    """One run of an import: its source, its report, and the keys that keep a second run from repeating it."""

    caller: Caller
    source: Path
    dry_run: bool
    pauses: bool
    on_progress: OnProgress
    report: DataImportReport = field(default_factory=DataImportReport)

    @property
    def scratch(self) -> Path:
        # Beside the log, since /tmp may be memory and a history can have gigabytes.
        return self.caller.instance.data / "import.tmp"

    def adds(self, noun: str, count: int = 1) -> bool:
        """Count what is about to be written. False if it is only to be counted."""
        self.report.added[noun] += count
        if self.pauses and not self.dry_run:
            set_paused(self.caller, True)
            self.pauses = False
        return not self.dry_run

    def leave_out(self, what: str) -> None:
        self.report.left_out.append(what)

    def advise(self, advice: str) -> None:
        self.report.advice.append(advice)

    @contextmanager
    def tolerating_damage(self) -> Iterator[None]:
        """Report a DamagedImportSource that the block raises, and go on after the block."""
        try:
            yield
        except DamagedImportSource as damage:
            self.report.damaged.append(str(damage))

    def was_imported(self, name: str, version: str = "", *, from_here: bool = False) -> bool:
        """Say whether an earlier run imported this, from any source or only `from_here`.

        What the operator has changed or removed since then stays so.
        """
        return bool(self.caller.log.keys_with_prefix(self.key(name, version) if from_here else _prefix(name, version)))

    def key(self, name: str, version: str = "") -> str:
        """Return the idempotency key of one version of an item from this source."""
        return _prefix(name, version) + digest(self.source)

    def remember(self, keys: list[str]) -> None:
        """Store the keys of what was imported, unless this is a dry run."""
        if keys and not self.dry_run:
            self.caller.log.store_keys(keys)

    def label(self, typed: str) -> str:
        """Return as much of a name as a list, a tag or a category can hold.

        It is masked here, since events store these names where nothing else masks them.
        """
        masked = unicodedata.normalize("NFC", self.caller.log.masker.mask(typed).lower())
        return " ".join(re.sub(r"[^\w .:/-]", " ", masked).split()).lstrip(" .:/-")[:64].strip()


@contextmanager
def open_migration(
    caller: Caller, source: Path, on_progress: OnProgress, *, dry_run: bool, pauses: bool
) -> Iterator[DataImport]:
    """Yield a migration, under a lock that keeps out any other. With `pauses`, its first write pauses the fleet."""
    caller.must_be_operator("import another system's files")
    migration = DataImport(caller, source, dry_run, pauses, on_progress)
    lock = os.open(caller.instance.data, os.O_RDONLY)
    try:
        if not try_lock(lock):
            raise Refused("Another import is running in this instance. Wait for it to end.")
        shutil.rmtree(migration.scratch, ignore_errors=True)  # of a run that was killed
        yield migration
    finally:
        os.close(lock)
    for lines in (migration.report.left_out, migration.report.damaged, migration.report.advice):
        lines[:] = dict.fromkeys(map(caller.log.masker.mask, lines))


def must_be_apart(root: Path, *sources: Path) -> None:
    """Refuse where writing to the instance would be writing to one of these folders."""
    for source in sources:
        for destination in (root, root / "vault", root / "data"):
            if destination.resolve().is_relative_to(source.resolve()):
                raise Refused(
                    f"{destination} would be written to, and is part of the source. Choose another with --root DIR."
                )


def digest(*parts: object) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def _prefix(name: str, version: str) -> str:
    return f"import/{digest(name, version)}/"
