"""Which files an agent may read and write."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from fleetlog.events.errors import Refused

# The machine's own programs and settings, which every sandbox under bubblewrap can read.
SYSTEM = frozenset(
    Path(folder)
    for folder in (
        *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix"),
        *("/sys/devices/system", "/sys/fs/cgroup"),  # where programs count their cores and memory
    )
)


def system_files() -> tuple[Path, ...]:
    """Return the system's folders and the real resolv.conf, which often lies under /run."""
    return *SYSTEM, Path("/etc/resolv.conf").resolve()


def resolve_path(base: Path, typed: str) -> Path:
    """Return the real path that a typed one leads to from `base`, through every link."""
    if "\0" in typed:
        raise Refused("A path cannot hold a NUL. Remove it.")
    return Path(os.path.realpath(base / os.path.expanduser(typed)))  # noqa: PTH111 - it leaves an unknown ~user alone


def is_direct(folder: Path, path: str) -> bool:
    """Whether no link lies on the way from a folder to a relative path. The path itself may be one."""
    return Path(os.path.realpath((folder / path).parent)) == (folder.resolve() / path).parent


class PathPolicy(Struct, frozen=True):
    """The paths that an agent may write (`open`), may only read (`readable`), and may not see (`closed`).

    All are real paths. Of those at or above a file, the nearest decides.
    """

    open: tuple[Path, ...]
    closed: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()

    def can_write(self, path: Path) -> bool:
        """Whether the agent may write a real path."""
        return self._is_under(path, self.open)

    def can_read(self, path: Path) -> bool:
        """Whether the agent may read a real path."""
        return self._is_under(path, (*self.open, *self.readable))

    def can_redirect(self, path: Path) -> bool:
        """Whether the agent could make the path lead elsewhere, with a link on the way."""
        return any(self.can_write(each.parent.resolve() / each.name) for each in (path, *path.parents))

    def _is_under(self, path: Path, among: tuple[Path, ...]) -> bool:
        """Whether one of these is at or above the path, with no closed one nearer to it."""
        given, closed = set(map(str, among)), set(map(str, self.closed))
        return next((each in given for each in lineage(path) if each in given or each in closed), False)


def lineage(path: Path) -> Iterator[str]:
    """Yield a path and each folder above it, nearest first. As strings they cost a tenth of `Path.parents`."""
    text = str(path)
    while text:
        yield text
        text = text.rpartition("/")[0]
    yield "/"


def open_regular_file(path: Path, *, writes: bool = False) -> BinaryIO:
    """Open the regular file at a real path, following no link.

    Another run may have put a link on the way since the path was checked.
    """
    folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        if Path(f"/proc/self/fd/{folder}").readlink() != path.parent:
            raise Refused(f"{path.parent} became a link. Try again.")
        flags = os.O_WRONLY | os.O_CREAT if writes else os.O_RDONLY
        file = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    finally:
        os.close(folder)
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise Refused(f"{path} is not a regular file.")
    if writes:
        os.ftruncate(file, 0)
    return os.fdopen(file, "wb") if writes else os.fdopen(file, "rb")
