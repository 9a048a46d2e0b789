"""Single files and links, as snapshots identify, copy and compare them."""

import filecmp
import os
import shutil
import stat
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from fleetlog.actors.host.sandbox.path_policy import is_direct, open_regular_file

MOST_FILE_BYTES = 20 * 2**20


def status_of(folder: Path, path: str) -> os.stat_result | None:
    """Return the status of the file or the link at a path, or None if there is none that is reached by no link."""
    with suppress(OSError):
        found = (folder / path).lstat()
        if (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)) and is_direct(folder, path):
            return found
    return None


def version_of(found: os.stat_result) -> str:
    """Return a name that changes whenever a file does, so that one which has not changed need not be read."""
    facts = found.st_ino, found.st_size, found.st_mode, found.st_mtime_ns, found.st_ctime_ns
    return sha256(repr(facts).encode()).hexdigest()[:32]


def copy_file(source: Path, target: Path) -> None:
    """Copy a file with its permissions, or a link as a link, in place of any file at the target."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".fleetlog-{os.urandom(6).hex()}")
    try:
        if source.is_symlink():
            draft.symlink_to(source.readlink())
        else:
            with open_regular_file(source.parent.resolve() / source.name) as content, draft.open("xb") as copy:
                os.fchmod(copy.fileno(), stat.S_IMODE(os.fstat(content.fileno()).st_mode) & 0o777)
                shutil.copyfileobj(content, copy)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def file_at(folder: Path, path: str) -> Path | None:
    return folder / path if status_of(folder, path) else None


def is_executable(file: Path) -> bool:
    return bool(file.lstat().st_mode & stat.S_IXUSR)


def are_same(one: Path | None, other: Path | None) -> bool:
    """Whether git would see no difference between two files or links. None stands for a missing one."""
    if not (one and other):
        return one is other
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    filecmp.clear_cache()
    return is_executable(one) == is_executable(other) and filecmp.cmp(one, other, shallow=False)


def delete_file(folder: Path, path: str) -> None:
    """Delete a file, and the folders above it that this leaves empty."""
    (folder / path).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(path).parents[:-1]:
            (folder / parent).rmdir()
