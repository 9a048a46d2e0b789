"""Holds a program still while its output is handled, so that it cannot run ahead of what is decided on that."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

_LOOK_AGAIN_S = 5


class OutputPacer:
    """Stops and continues the processes that write to one pipe. The commands that they start are left alone."""

    def __init__(self, program: psutil.Process, pipe: int) -> None:
        self._program = program
        self._pipe = os.fstat(pipe)
        self._writers: list[psutil.Process] = []
        self._found_at = float("-inf")

    def pause(self) -> None:
        if time.monotonic() > self._found_at + _LOOK_AGAIN_S:
            self._found_at = time.monotonic()
            with suppress(psutil.Error):
                self._writers = list(filter(self._writes, (self._program, *self._program.children(recursive=True))))
        for process in self._writers:
            with suppress(psutil.Error):
                process.suspend()

    def resume(self) -> None:
        for process in self._writers:
            with suppress(psutil.Error):
                process.resume()

    def _writes(self, process: psutil.Process) -> bool:
        with suppress(OSError):
            return os.path.samestat(Path(f"/proc/{process.pid}/fd/1").stat(), self._pipe)
        return False
