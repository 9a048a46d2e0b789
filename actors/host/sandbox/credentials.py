"""Reads and writes login files. A sandbox has a copy in its home, which follows the operator's own file."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any
from uuid import uuid4

from fleetlog.actors.host.sandbox.path_policy import open_regular_file
from fleetlog.events.errors import Refused

Login = dict[str, Any]

POLL_S = 0.1
_MOST_BYTES = 2**20


def read_login(path: Path) -> Login | None:
    """Read the file at a real path. None if it is missing, a link, half written or no JSON object."""
    with suppress(OSError, Refused, ValueError, RecursionError), open_regular_file(path) as file:
        login = json.loads(file.read(_MOST_BYTES))
        return login if isinstance(login, dict) else None
    return None


def write_login(path: Path, login: Login) -> None:
    """Replace the file at a real path in one step. No link is followed, since an agent may have made it."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    fresh = f"{path.name}.{uuid4().hex}"
    try:
        if Path(f"/proc/self/fd/{folder}").readlink() != path.parent:
            raise NotADirectoryError(f"{path.parent} became a link.")
        with os.fdopen(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "w") as file:
            json.dump(login, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(fresh, path.name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(fresh, dir_fd=folder)
        os.close(folder)


@contextmanager
def polling(step: Callable[[], None], is_over: Event) -> Iterator[None]:
    """Call `step` in a thread, ten times a second, until the block ends and sets `is_over`."""

    def repeat() -> None:
        while not is_over.wait(POLL_S):
            with suppress(OSError):  # for example, the agent has removed the copy's folder
                step()

    (thread := Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
