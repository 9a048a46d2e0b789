"""Locks between processes. Each is the kernel's, on an open file, and so ends with its holder."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fleetlog.events.errors import Refused

_POLL_S = 0.02


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Hold an exclusive lock on a file, waiting for it if need be."""
    with file.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class LockWaitCancelled(Refused):
    """A refusal because a wait for a lock was given up."""


@contextmanager
def locked_unless(file: Path, is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Hold an exclusive lock on a file, which is made with its folder. Raises LockWaitCancelled."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as lock:
        while not try_lock(lock):
            if is_cancelled():
                raise LockWaitCancelled("Other work is going on there. Try again when it has ended.")
            time.sleep(_POLL_S)
        yield


def try_lock(lock: BinaryIO | int) -> bool:
    """Take an exclusive lock without waiting. False if another holds it."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
