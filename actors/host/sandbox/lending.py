"""A login file in a sandbox's home. It is a copy, since Codex renews it by a rename, which a mount would refuse."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Event, Thread

from fleetlog.actors.host.sandbox.reach import opened
from fleetlog.events.errors import Refused

_POLL_S = 0.2
_MOST_BYTES = 2**20


@contextmanager
def lent(originals: Mapping[Path, Path]) -> Iterator[None]:
    """Each is given by the place of its copy. A renewal voids the old token, so either side's is passed on at once."""
    loans, is_over = [_Loan(original.resolve(), copy) for copy, original in originals.items()], Event()

    def settle() -> None:
        for loan in loans:
            with suppress(OSError, Refused, ValueError, RecursionError):  # as while one is half written
                loan.settle()

    def watch() -> None:
        while loans and not is_over.wait(_POLL_S):
            settle()

    settle()
    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
        settle()


@dataclass
class _Loan:
    original: Path
    copy: Path  # which the agent can make a link
    agreed: bytes | None = None

    def settle(self) -> None:
        if (outside := _whole(self.original)) != self.agreed:
            with opened(self.copy, writes=True) as file:
                os.fchmod(file.fileno(), 0o600)
                file.write(outside)
            self.agreed = outside
        elif (inside := _whole(self.copy)) != self.agreed:
            with NamedTemporaryFile(dir=self.original.parent, prefix=f"{self.original.name}.", delete=False) as fresh:
                fresh.write(inside)
                fresh.flush()
                os.fsync(fresh.fileno())
            Path(fresh.name).replace(self.original)
            self.agreed = inside


def _whole(path: Path) -> bytes:
    with opened(path) as file:
        json.loads(content := file.read(_MOST_BYTES))
    return content
