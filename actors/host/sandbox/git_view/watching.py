"""Waking as soon as a folder's entries change, through inotify."""

import ctypes
import os
import select
import struct
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Generic, Self, TypeVar

T = TypeVar("T")

_WRITTEN_MOVED_MADE_OR_REMOVED = 0x8 | 0x40 | 0x80 | 0x100 | 0x200
_EVENT = struct.Struct("iIII")


class FolderWatcher(Generic[T]):
    """An inotify watch on folders, each with a subject to report when it changes.

    Past the user's limit on watches it misses changes and sets `is_blind`, so poll too.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._events: int = self._libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        self._wakeup = os.eventfd(0)
        self._subjects: dict[int, T] = {}
        self.is_blind = self._events < 0
        self._poll = select.poll()
        self._poll.register(self._wakeup, select.POLLIN)
        if self._events >= 0:
            self._poll.register(self._events, select.POLLIN)

    def add(self, folder: Path, subject: T) -> None:
        """Watch a folder, if it is there. Adding one again is harmless."""
        if (watch := self._libc.inotify_add_watch(self._events, bytes(folder), _WRITTEN_MOVED_MADE_OR_REMOVED)) >= 0:
            self._subjects[watch] = subject
        elif folder.is_dir():
            self.is_blind = True

    def changed(self, timeout_s: float) -> set[T]:
        """Wait, and return the subjects of the folders that changed."""
        self._poll.poll(timeout_s * 1000)
        found: set[T] = set()
        events = b""
        offset = 0
        with suppress(OSError):
            events = os.read(self._events, 2**16)
        while offset < len(events):
            watch, _, _, length = _EVENT.unpack_from(events, offset)
            if watch in self._subjects:
                found.add(self._subjects[watch])
            offset += _EVENT.size + length
        return found

    def wake(self) -> None:
        """End this wait and all later ones."""
        os.eventfd_write(self._wakeup, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._wakeup)
        if self._events >= 0:
            # The kernel takes some 10 ms to close it, which no launch should wait for.
            Thread(target=os.close, args=(self._events,), daemon=True).start()
