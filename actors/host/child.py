"""Runs another program: feeds its stdin, reads its output, bounds its time, and ends whatever it started."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from threading import Lock
from typing import IO, Literal

import psutil
from msgspec import Struct

from fleetlog.actors.host.processes import adopts_orphans, end_children, end_marked, end_trees, find_marked, has_marks

_CHUNK_BYTES = 2**16
_STDERR_KEPT_BYTES = 2**13
_OUTPUT_KEPT_BYTES = 2**20
_STDERR_TAIL_CHARACTERS = 400

_live_lock = Lock()
_live: dict[int, float] = {}  # each running program's pid, which is also its session, and when it began
_protected_marks: list[Mapping[str, str]] = []


class StdinWriter:
    """A program's standard input, which any thread can add to while the program runs. Writing never blocks."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._unsent = bytearray()
        self._is_closed = False

    @classmethod
    def of(cls, content: bytes) -> "StdinWriter":
        """Make an input that is complete from the start."""
        stdin = cls()
        stdin.write(content)
        stdin.close()
        return stdin

    def write(self, content: bytes) -> bool:
        """Queue the bytes. False if the input was closed, by `close` or by the program."""
        with self._lock:
            if not self._is_closed:
                self._unsent += content
            return not self._is_closed

    def close(self) -> None:
        """Close the input. The program still reads what is queued."""
        with self._lock:
            self._is_closed = True

    def send_to(self, pipe: IO[bytes]) -> bool:
        """Pass on as much as a non-blocking pipe takes, and close it after the last byte. True if more is queued."""
        with self._lock:
            try:
                if self._unsent:
                    del self._unsent[: os.write(pipe.fileno(), self._unsent[:_CHUNK_BYTES])]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                self._unsent.clear()
                self._is_closed = True
            if self._is_closed and not self._unsent:
                pipe.close()
            return bool(self._unsent)


class ProcessSpec(Struct, frozen=True, kw_only=True):
    """A program to run, with its input and its time limits."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    marks: Mapping[str, str]  # the variables of `env` that no other program has
    stdin: bytes | StdinWriter = b""
    timeout: timedelta
    silence: timedelta
    is_waiting: Callable[[], bool] = lambda: False  # while true, its silence is expected and is not counted
    tick_s: float = 0.25  # how soon, while it is silent, new input is sent and its limits are checked


class ProcessExit(Struct, frozen=True):
    """How a program ended. "told" means that its caller asked for the end."""

    how: Literal["exited", "timeout", "silence", "told"]
    code: int
    stderr: str  # its end, on one line

    @property
    def succeeded(self) -> bool:
        return self.how == "exited" and not self.code


def run_program(
    program: ProcessSpec, on_output: Callable[[bytes], None], should_end: Callable[[], bool]
) -> ProcessExit:
    """Run a program to its end, passing its output to `on_output`. Raises OSError if it cannot start."""
    pipe = subprocess.PIPE
    with _live_lock:
        child = subprocess.Popen(
            program.argv, 0, None, pipe, pipe, pipe, cwd=program.cwd, env=program.env, start_new_session=True
        )
        process = psutil.Process(child.pid)
        _live[child.pid] = process.create_time()
    stdin = program.stdin if isinstance(program.stdin, StdinWriter) else StdinWriter.of(program.stdin)
    with child, _ProcessPipes(child, stdin, on_output) as pipes:
        try:
            how = _follow(program, child, pipes, should_end)
        finally:
            stdin.close()
            _end(child, process, program.marks)
        # Only what is in the pipes now: a process that hid from the sweep could keep them open for ever.
        for _ in range(64):
            if not pipes.pump(0):
                break
        return ProcessExit(how, child.returncode, pipes.stderr_tail())


def capture_output(program: ProcessSpec, should_end: Callable[[], bool] = lambda: False) -> tuple[str, ProcessExit]:
    """Run a program, and return its output and how it ended. Of a long output, only the start and the end are kept."""
    head, tail = bytearray(), bytearray()

    def keep(chunk: bytes) -> None:
        (head if len(head) < _OUTPUT_KEPT_BYTES else tail).extend(chunk)
        del tail[:-_OUTPUT_KEPT_BYTES]

    ended = run_program(program, keep, should_end)
    return (head + tail).decode(errors="replace").rstrip(), ended


@contextmanager
def protect_processes(marks: Mapping[str, str]) -> Iterator[None]:
    """Protect the processes with these marks, which a library starts, from the clean-up after other programs.

    They are ended when the block ends.
    """
    _protected_marks.append(marks)
    try:
        yield
    finally:
        end_marked(marks)
        _protected_marks.remove(marks)


def _follow(
    program: ProcessSpec, child: "subprocess.Popen[bytes]", pipes: "_ProcessPipes", should_end: Callable[[], bool]
) -> Literal["exited", "timeout", "silence", "told"]:
    """Move a program's input and output until it exits or must be ended, and return which."""
    began = last_active = time.monotonic()
    while child.poll() is None:
        has_moved = pipes.pump(program.tick_s)
        if has_moved or program.is_waiting():
            last_active = time.monotonic()
        if not has_moved and not pipes.get_map():
            with suppress(subprocess.TimeoutExpired):
                child.wait(program.tick_s)
        if should_end():
            return "told"
        if time.monotonic() - began > program.timeout.total_seconds():
            return "timeout"
        if time.monotonic() - last_active > program.silence.total_seconds():
            return "silence"
    return "exited"


def _end(child: "subprocess.Popen[bytes]", process: psutil.Process, marks: Mapping[str, str]) -> None:
    """Kill a program and all that it started, sparing orphans that may belong to another running program."""
    end_trees(lambda: [process])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()

    def may_belong_to_another(orphan: psutil.Process) -> bool:
        try:
            session = os.getsid(orphan.pid)
            if session == os.getsid(0) or session in _live or _is_protected(orphan):
                return True
            # An orphan with a new session and no marks is ended with the last program that could have started it.
            is_mine = session == child.pid or has_marks(orphan, marks)
            return not is_mine and any(began <= orphan.create_time() for began in _live.values())
        except (OSError, psutil.Error):
            return False

    with _live_lock:
        del _live[child.pid]
        if adopts_orphans():
            end_children(spare=may_belong_to_another)
            return
    end_trees(lambda: [each for each in find_marked(marks) if not _is_protected(each)])


def _is_protected(process: psutil.Process) -> bool:
    return any(has_marks(process, marks) for marks in _protected_marks[:])


class _ProcessPipes(selectors.PollSelector):
    """The three standard streams of a child process, served without blocking."""

    def __init__(
        self, child: "subprocess.Popen[bytes]", stdin: StdinWriter, on_output: Callable[[bytes], None]
    ) -> None:
        super().__init__()
        assert child.stdin and child.stdout and child.stderr  # noqa: PT018
        self._stdin = stdin
        self._stdin_pipe: IO[bytes] = child.stdin
        self._stderr = b""
        os.set_blocking(child.stdin.fileno(), False)
        self.register(child.stdout, selectors.EVENT_READ, on_output)
        self.register(child.stderr, selectors.EVENT_READ, self._keep_stderr)

    def pump(self, timeout_s: float) -> bool:
        """Send and read what is ready. False if nothing was."""
        is_backed_up = self._stdin.send_to(self._stdin_pipe)
        if is_backed_up:
            self.register(self._stdin_pipe, selectors.EVENT_WRITE)
        ready = self.select(timeout_s) if self.get_map() else []
        if is_backed_up:
            self.unregister(self._stdin_pipe)
        for key, _ in ready:
            if key.fileobj is self._stdin_pipe:
                continue  # the next call sends more
            if chunk := os.read(key.fd, _CHUNK_BYTES):
                key.data(chunk)
            else:
                self.unregister(key.fileobj)
        return bool(ready)

    def _keep_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-_STDERR_KEPT_BYTES:]

    def stderr_tail(self) -> str:
        # Cut between words only: half a secret would no longer be recognised and masked.
        words = self._stderr.decode(errors="replace").split()
        if len(self._stderr) == _STDERR_KEPT_BYTES:
            words = words[1:]
        kept: list[str] = []
        length = 0
        while words and length < _STDERR_TAIL_CHARACTERS:
            kept.append(words.pop())
            length += len(kept[-1]) + 1
        return ("… " if words else "") + " ".join(reversed(kept))
