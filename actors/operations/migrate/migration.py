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


class DamagedSource(Refused):
    """A file of the source cannot be read. The import goes on with the others."""


@dataclass
class MigrationReport:
    added: Counter[str] = field(default_factory=Counter)  # under a noun, such as "message"
    left_out: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass
class Migration:
    caller: Caller
    source: Path
    dry_run: bool
    pauses: bool
    on_progress: OnProgress
    report: MigrationReport = field(default_factory=MigrationReport)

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
    def despite_damage(self) -> Iterator[None]:
        try:
            yield
        except DamagedSource as damage:
            self.report.damaged.append(str(damage))

    def brought(self, name: str, version: str = "", *, from_here: bool = False) -> bool:
        """Whether an earlier run brought this in. What the operator has changed or removed since then stays so."""
        return bool(self.caller.log.keys_under(self.key(name, version) if from_here else _prefix(name, version)))

    def key(self, name: str, version: str = "") -> str:
        return _prefix(name, version) + digest(self.source)

    def remember(self, keys: list[str]) -> None:
        if keys and not self.dry_run:
            self.caller.log.keep_keys(keys)

    def label(self, typed: str) -> str:
        """As much of a name as a list, a tag or a category can hold. Events store these, where nothing is masked."""
        masked = unicodedata.normalize("NFC", self.caller.log.masker.mask(typed).lower())
        return " ".join(re.sub(r"[^\w .:/-]", " ", masked).split()).lstrip(" .:/-")[:64].strip()


@contextmanager
def moving(
    caller: Caller, source: Path, on_progress: OnProgress, *, dry_run: bool, pauses: bool
) -> Iterator[Migration]:
    caller.must_be_operator("import another system's files")
    move, lock = Migration(caller, source, dry_run, pauses, on_progress), os.open(caller.instance.data, os.O_RDONLY)
    try:
        if not try_lock(lock):
            raise Refused("Another import is running in this instance. Wait for it to end.")
        shutil.rmtree(move.scratch, ignore_errors=True)  # of a run that was killed
        yield move
    finally:
        os.close(lock)
    for lines in (move.report.left_out, move.report.damaged, move.report.advice):
        lines[:] = dict.fromkeys(map(caller.log.masker.mask, lines))


def must_be_apart(root: Path, *sources: Path) -> None:
    """Refuse where writing to the instance would be writing to one of these folders."""
    for source in sources:
        for own in (root, root / "vault", root / "data"):
            if own.resolve().is_relative_to(source.resolve()):
                raise Refused(f"{own} would be written to, and is part of the source. Choose another with --root DIR.")


def digest(*parts: object) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def _prefix(name: str, version: str) -> str:
    return f"import/{digest(name, version)}/"
