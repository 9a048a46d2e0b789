"""Reading and replacing the files of a folder that a sandbox can write, without following any link."""

import errno
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

Stamp = tuple[int, int, int]  # a file's inode number, its size, and when it last changed

_MOST_BYTES = 2**29
_DEEPEST = 12


class GitFileBusy(Exception):
    """Raised when git holds a file's lock, or has changed the file since it was read."""


@dataclass(frozen=True)
class FileContent:
    """A file's bytes, with its modification time. Only the bytes are compared."""

    content: bytes
    # Git distrusts what an index says of the files that are as new as the index, so a copy keeps its time.
    modified_ns: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class NoFollowFolder:
    """The folder `inner` below the real path `root`, whose files are accessed without following any link."""

    root: Path
    inner: Path
    drafts: Path  # a folder of the host's on the same file system

    @property
    def path(self) -> Path:
        return self.root / self.inner

    def stamps(self, folders: Collection[str] = ()) -> dict[str, Stamp]:
        """Return the stamps of the regular files at its top and below the named folders.

        Raises OSError if it is gone.
        """
        found = dict[str, Stamp]()

        def scan(below: Path) -> None:
            with self.open_folder(below) as folder, os.scandir(folder) as entries:
                for entry in entries:
                    is_wanted = len(below.parts) < _DEEPEST if below.parts else entry.name in folders
                    with suppress(FileNotFoundError):
                        if entry.is_file(follow_symlinks=False):
                            status = entry.stat(follow_symlinks=False)
                            found[str(below / entry.name)] = (status.st_ino, status.st_size, status.st_ctime_ns)
                        elif is_wanted and entry.is_dir(follow_symlinks=False):
                            scan(below / entry.name)

        scan(Path())
        return found

    def read(self, name: str) -> FileContent | None:
        """Read a regular file. Anything else counts as missing."""
        try:
            with self.open_folder(Path(name).parent) as folder:
                descriptor = os.open(folder / Path(name).name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO):
                return None
            raise
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                return None
            if status.st_size > _MOST_BYTES:
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), name)
            with open(descriptor, "rb", closefd=False) as file:
                return FileContent(file.read(), status.st_mtime_ns)
        finally:
            os.close(descriptor)

    def write(self, name: str, new: FileContent | None) -> None:
        """Put a file in place, or with None remove it."""
        with self._drafted(new) as draft:
            self._put(Path(name), draft)

    def replace(self, name: str, old: FileContent | None, new: FileContent | None) -> None:
        """Write under git's lock, if the file is still `old`. Raises GitFileBusy."""
        with self._drafted(new) as draft, self.locked(name):
            if self.read(name) != old:
                raise GitFileBusy(name)
            self._put(Path(name), draft)

    @contextmanager
    def open_folder(self, below: Path, *, creates: bool = False) -> Iterator[Path]:
        """Yield a path to a folder in it, which no later rename or link can lead elsewhere."""
        descriptor = os.open(self.root, os.O_PATH | os.O_DIRECTORY)
        try:
            if Path(f"/proc/self/fd/{descriptor}").readlink() != self.root:
                raise OSError(errno.ELOOP, "it has become a link", str(self.root))
            for depth, part in enumerate((self.inner / below).parts):
                if creates and depth >= len(self.inner.parts):
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                inner = os.open(part, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield Path(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)

    @contextmanager
    def _drafted(self, new: FileContent | None) -> Iterator[Path | None]:
        """Yield a temporary file with the new content, ready to be renamed into place."""
        if new is None:
            yield None
            return
        draft = self.drafts / f"draft-{uuid4().hex}"
        try:
            with draft.open("wb") as file:
                file.write(new.content)
                file.flush()
                if new.modified_ns is not None:
                    os.utime(file.fileno(), ns=(new.modified_ns, new.modified_ns))
                if not self.root.is_relative_to(self.drafts):  # the operator's own file must outlast a power cut
                    os.fsync(file.fileno())
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Hold git's lock on a file. Raises GitFileBusy."""
        if "/" in name and not name.startswith("refs/"):  # git has none for the files of a rebase or a reflog
            yield
            return
        with self.open_folder(Path(name).parent, creates=True) as folder:
            try:
                (lock := folder / f"{Path(name).name}.lock").touch(exist_ok=False)
            except FileExistsError:
                raise GitFileBusy(name) from None
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)

    def _put(self, name: Path, draft: Path | None) -> None:
        if draft:
            with self.open_folder(name.parent, creates=True) as folder:
                draft.replace(folder / name.name)
            return
        with suppress(FileNotFoundError), self.open_folder(name.parent) as folder:
            (folder / name.name).unlink()
        # Git takes even an empty `rebase-merge` for a rebase under way.
        with suppress(OSError):
            for emptied in name.parents[:-1]:
                with self.open_folder(emptied.parent) as folder:
                    (folder / emptied.name).rmdir()
