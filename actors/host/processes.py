"""Finding and ending the processes that Fleetlog started, however they detached themselves."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_PR_GET_CHILD_SUBREAPER = 37
_GIVE_UP_S = 5.0
SIDECAR_MARK = "FLEETLOG_SIDECAR"
RENEWAL_MARK = "FLEETLOG_RENEWAL"

_daemon_lock = Lock()


def adopt_orphans(adopts: bool = True) -> None:
    """Make this process, and not init, the parent of any descendant whose own parent dies."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)


def adopts_orphans() -> bool:
    answer = ctypes.c_int(0)
    ctypes.CDLL(None).prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(answer), 0, 0, 0)
    return bool(answer.value)


@contextmanager
def start_daemon(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Iterator[Callable[[], str]]:
    """Start a program that outlives this process, and yield a function that returns the end of its output.

    The program becomes the child of the supervisor, or of init.
    """
    holder = [sys.executable, "-I", "-S", str(Path(__file__).with_name("daemon.py")), *argv]
    with _daemon_lock:
        adopted = adopts_orphans()
        adopt_orphans(False)  # or it would end with this actor
        try:
            starter = subprocess.Popen(
                holder, 0, None, subprocess.DEVNULL, subprocess.PIPE, subprocess.DEVNULL, cwd=cwd, env=env
            )
            starter.wait()
        finally:
            adopt_orphans(adopted)
    assert starter.stdout
    with starter.stdout as output:
        os.set_blocking(output.fileno(), False)
        yield lambda: " ".join((output.read() or b"").decode(errors="replace").split()[-40:])


def is_sidecar(process: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        return SIDECAR_MARK in process.environ()
    return False


def _is_renewal(process: psutil.Process) -> bool:
    """Whether a process renews a login. It ends by itself, and to kill it sooner could lose the login."""
    return has_marks(process, {RENEWAL_MARK: "1"})


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.Error:
        return False


def is_suspended(pid: int) -> bool:
    """Whether a signal has stopped a process."""
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def has_marks(process: psutil.Process, marks: Mapping[str, str]) -> bool:
    """Whether the process inherited these environment variables."""
    try:
        return marks.items() <= process.environ().items()
    except (psutil.Error, OSError):
        return False


def find_marked(marks: Mapping[str, str]) -> list[psutil.Process]:
    """Return the live processes that have these environment variables, apart from this one and its ancestors."""
    me = psutil.Process()
    spared = {me.pid, *(parent.pid for parent in me.parents())}
    others = (found for found in psutil.process_iter() if found.pid not in spared)
    return [found for found in others if has_marks(found, marks) or _is_marked_pasta(found, marks)]


def marked_folder_prefix(mark: str, value: str) -> str:
    """Return how the name of pasta's folder in /tmp must begin, for `find_marked` to find it by this mark."""
    return f"fleetlog-{mark}={value}-"


def _is_marked_pasta(process: psutil.Process, marks: Mapping[str, str]) -> bool:
    """Whether it is a sandbox's pasta. That hides its environment, so its fleet's mark is in its pid file's path."""
    with suppress(psutil.Error, OSError):
        if process.name().startswith(("pasta", "passt")) and process.uids().real == os.getuid():
            command = " ".join(process.cmdline())
            return all(f"/tmp/{marked_folder_prefix(name, value)}" in command for name, value in marks.items())
    return False


def end_trees(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """Kill what `find` returns, with all descendants, and look again until nothing forked in between."""
    deadline = time.monotonic() + _GIVE_UP_S
    while time.monotonic() < deadline:
        roots = [each for each in find() if is_alive(each) and not _is_renewal(each)]
        if not roots:
            return
        doomed = list(roots)  # parents first, or a shell would go on to its next command
        for root in roots:
            with suppress(psutil.Error):
                doomed += [each for each in root.children(recursive=True) if not _is_renewal(each)]
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        while any(map(is_alive, doomed)) and time.monotonic() < deadline:
            time.sleep(0.005)


def end_marked(marks: Mapping[str, str]) -> None:
    """Kill the processes that have these environment variables, with all their descendants."""
    end_trees(lambda: find_marked(marks))


def end_children(spare: Callable[[psutil.Process], bool]) -> None:
    """End and reap this process's children, the adopted ones too, except those that `spare` names."""

    def unwanted() -> list[psutil.Process]:
        return [child for child in psutil.Process().children() if not spare(child)]

    end_trees(unwanted)
    for child in unwanted():
        with suppress(ChildProcessError):
            os.waitpid(child.pid, os.WNOHANG)


def halted_children(pid: int) -> set[int]:
    """Return the pids of a process's children that are suspended, or have exited and are not yet reaped."""
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(pid).children()
        return {child.pid for child in children if not is_alive(child) or is_suspended(child.pid)}
    return set()
