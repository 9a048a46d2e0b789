"""One launch's view of a repository's git directory: its mounts, its upkeep, and its end.

Linux drops a file's mount when the file is replaced from outside, as git replaces a config. So a sandbox never sees the
real directory. It gets a private one, into which the real folders that hold only data are mounted.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Thread

import msgspec
from msgspec import Struct

from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.host.sandbox.git_view.adoption import adopt, remove_links
from fleetlog.actors.host.sandbox.git_view.config import NO_HOUSEKEEPING, Config
from fleetlog.actors.host.sandbox.git_view.layout import (
    SHARED_FOLDERS,
    follow_pointer,
    git_directories_in,
    is_worktree_entry,
    pointers_to,
    read_pointer,
)
from fleetlog.actors.host.sandbox.git_view.mirror import STATE_FOLDERS, WORKTREE_FOLDERS, GitDirMirror
from fleetlog.actors.host.sandbox.git_view.tree import FileContent, NoFollowFolder
from fleetlog.actors.host.sandbox.git_view.watching import FolderWatcher
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.events.errors import Refused

Note = Callable[[str], None]

_VIEWS = "fleetlog-views"  # in the real git directory, where the next launch finds what a killed one left
_POLL_S = 0.25
_BLIND_POLL_S = 0.02
_RETRY_S = 0.01
_LOCK_TIMEOUT_S = 5.0


class PrivateGitDirManifest(Struct):
    """What a view held when it was made. Each git directory is given by its path from the top one."""

    began_ns: int
    mirrored: list[str]
    listed: list[str]  # the worktrees that the sandbox cannot reach, of which it sees only what they have checked out


@contextmanager
def open_view(
    top: Path, pointers: Collection[Path], path_policy: PathPolicy, scratch: Path, note: Note, *, writes: bool
) -> Iterator[Mounts]:
    """Yield the mounts that stand in for a git directory.

    When the block ends, the real directory has the sandbox's last state.
    """
    writes = writes and os.access(top, os.W_OK)
    with ExitStack() as stack:
        try:
            if writes:
                folder = stack.enter_context(_new_view_folder(top, path_policy, note))
            else:
                folder = Path(mkdtemp(dir=scratch)).resolve()
            view = PrivateGitDir(top, folder, _manifest(top, pointers, path_policy), path_policy, note)
            stack.callback(view.finish if writes else view.remove)
            mounts = view.populate(writes=writes)
        except OSError as error:
            raise Refused(f"The sandbox's view of {top} cannot be made: {error}. Correct that.") from None
        stack.enter_context(view.syncing(writes=writes))
        yield mounts


def _manifest(top: Path, pointers: Collection[Path], path_policy: PathPolicy) -> PrivateGitDirManifest:
    manifest = PrivateGitDirManifest(time.time_ns(), [], [])
    used = set(map(follow_pointer, pointers))
    for each in git_directories_in(top):
        inner = each.relative_to(top)
        if any(map(inner.is_relative_to, manifest.listed)):
            continue
        is_mirrored = each in used or not is_worktree_entry(each) or any(map(path_policy.can_write, pointers_to(each)))
        (manifest.mirrored if is_mirrored else manifest.listed).append(str(inner))
    return manifest


@contextmanager
def _new_view_folder(top: Path, path_policy: PathPolicy, note: Note) -> Iterator[Path]:
    """Yield a new folder for a view, locked while it is in use. Views that nobody holds are finished first."""
    with ExitStack() as stack:
        with _open_folder(top) as top_lock:
            fcntl.flock(top_lock, fcntl.LOCK_EX)
            if (top / _VIEWS).is_symlink():
                raise OSError(f"{top / _VIEWS} is a link")
            for leftover in sorted((top / _VIEWS).glob("view-*")):
                with suppress(FileNotFoundError, NotADirectoryError), _open_folder(leftover) as lock:
                    if try_lock(lock):
                        _recover(top, leftover, path_policy, note)
            (top / _VIEWS).mkdir(exist_ok=True)
            folder = Path(mkdtemp(prefix="view-", dir=top / _VIEWS))
            fcntl.flock(stack.enter_context(_open_folder(folder)), fcntl.LOCK_EX)
        yield folder
    with suppress(OSError), _open_folder(top) as top_lock:
        fcntl.flock(top_lock, fcntl.LOCK_EX)
        (top / _VIEWS).rmdir()


def _recover(top: Path, folder: Path, path_policy: PathPolicy, note: Note) -> None:
    """Finish a view that a killed launch left.

    An agent that made the repository could have written it, so it is checked first.
    """
    file = NoFollowFolder(folder, Path(), folder).read("manifest")
    try:
        manifest = msgspec.json.decode(file.content if file else b"", type=PrivateGitDirManifest)
    except msgspec.DecodeError:  # no sandbox ever had it
        return shutil.rmtree(folder, ignore_errors=True)
    is_within = all(
        path.resolve() == path and path.is_relative_to(top) for path in map(top.joinpath, manifest.mirrored)
    )
    if not is_within or any(each.is_symlink() for each in folder.iterdir()):
        return shutil.rmtree(folder, ignore_errors=True)
    return PrivateGitDir(top, folder, manifest, path_policy, note).finish(timeout_s=0)


@contextmanager
def _open_folder(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class PrivateGitDir:
    """A private git directory in `folder`, with a mirror for it and for each submodule and worktree in it."""

    def __init__(
        self, top: Path, folder: Path, manifest: PrivateGitDirManifest, path_policy: PathPolicy, note: Note
    ) -> None:
        self._top = top
        self._folder = folder
        self._manifest = manifest
        self._path_policy = path_policy
        self._note = note
        self._private = folder / "git"
        self._mirrors = [self._mirror(number, Path(inner)) for number, inner in enumerate(manifest.mirrored)]

    def _mirror(self, number: int, inner: Path) -> GitDirMirror:
        (base := self._folder / f"base-{number}").mkdir(exist_ok=True)
        # Even `git prune` must not remove what only the index of a worktree that it cannot see still needs.
        has_unseen = any(Path(each).parent.parent == inner for each in self._manifest.listed)
        precious: Config = {"extensions.preciousobjects": ("true",)} if has_unseen else {}
        is_worktree = is_worktree_entry(self._top / inner)
        linked = [each for each in map(Path, self._manifest.mirrored) if each.parent == inner / "worktrees"]
        checkouts = [] if is_worktree else [inner, *linked]
        return GitDirMirror(
            NoFollowFolder(self._top, inner, self._folder),
            NoFollowFolder(self._private, inner, self._folder),
            NoFollowFolder(base, Path(), self._folder),
            is_worktree=is_worktree,
            added=NO_HOUSEKEEPING | precious,
            checkouts=[NoFollowFolder(self._private, each, self._folder) for each in checkouts],
        )

    def populate(self, *, writes: bool) -> Mounts:
        """Fill the private directory from the real one, and return its mounts."""
        mounts = {self._top: Mount(self._private, writes)}
        for mirror in self._mirrors:
            mirror.view.path.mkdir(parents=True, exist_ok=True)
            mounts |= self._folder_mounts(mirror.real.path, mirror.view.path, writes=writes)
            fixed_files = ("commondir", "gitdir", "locked") if is_worktree_entry(mirror.real.path) else ("description",)
            _copy(mirror.real, mirror.view, fixed_files)
            mirror.sync(outward=False)
            for name, fault in mirror.faults.items():
                if name not in ("config", "config.worktree"):
                    raise OSError(f"{mirror.real.path / name}: {fault}")
                self._note(f"{mirror.real.path / name} cannot be read, so git in the sandbox goes without it: {fault}")
        if writes:
            for mirror in self._mirrors:
                mirror.sync()  # again, now that every checked-out branch is known
        for inner in map(Path, self._manifest.listed):
            listed = NoFollowFolder(self._private, inner, self._folder)
            listed.path.mkdir(parents=True)
            real = NoFollowFolder(self._top, inner, self._folder)
            tables = (f"reftable/{each.name}" for each in real.path.glob("reftable/*") if each.suffix != ".lock")
            _copy(real, listed, ("HEAD", "commondir", "gitdir", *tables))
            listed.write("locked", FileContent(b"It is outside the sandbox.\n"))
        (self._folder / "manifest").write_bytes(msgspec.json.encode(self._manifest))
        return mounts

    def _folder_mounts(self, real: Path, private: Path, *, writes: bool) -> Mounts:
        """Mount the shared folders to write, and hooks and other programs' folders to read."""
        is_worktree = is_worktree_entry(real)
        mounts = Mounts()
        if writes and not is_worktree:
            for name in ("logs", "info", "lfs"):
                with suppress(FileExistsError):
                    (real / name).mkdir()
        unmounted = [_VIEWS, "modules", "worktrees", *STATE_FOLDERS]
        if is_worktree:
            unmounted += WORKTREE_FOLDERS
        # A bare repository's worktrees can lie inside it.
        checkouts = [read_pointer(each / "gitdir") for each in real.glob("worktrees/*")]
        for entry in (each for each in real.iterdir() if each.name not in unmounted and each.is_dir()):
            if entry.is_symlink():
                (private / entry.name).symlink_to(entry.readlink())
            else:
                is_checkout = entry.name != "hooks" and any(each and each.is_relative_to(entry) for each in checkouts)
                mounts[entry] = Mount(entry, writes and (entry.name in SHARED_FOLDERS or is_checkout))
                (private / entry.name).mkdir()
        return mounts

    @contextmanager
    def syncing(self, *, writes: bool) -> Iterator[None]:
        """Keep both sides in sync from a thread, for the length of the block."""
        is_over = Event()

        def follow() -> None:
            due = set(self._mirrors)
            next_poll = 0.0
            while not is_over.is_set():
                poll_s = _BLIND_POLL_S if watch.is_blind else _POLL_S
                if time.monotonic() >= next_poll:
                    due = set(self._mirrors)
                    next_poll = time.monotonic() + poll_s
                for mirror in due:
                    for folder in mirror.watched():
                        watch.add(folder, mirror)
                due = {mirror for mirror in due if mirror.sync(outward=writes)}
                due |= watch.changed(_RETRY_S if due else poll_s)

        with FolderWatcher[GitDirMirror]() as watch:
            (follower := Thread(target=follow, daemon=True)).start()
            try:
                yield
            finally:
                is_over.set()
                watch.wake()
                follower.join()

    def finish(self, timeout_s: float = _LOCK_TIMEOUT_S) -> None:
        """Copy the last state to the real directory, and remove the view.

        One that cannot be finished yet stays for the next launch.
        """
        if not (self._folder / "manifest").exists():
            return self.remove()
        deadline = time.monotonic() + timeout_s
        while busy := [each.real.path / name for each in self._mirrors for name in each.sync(inward=False)]:
            if time.monotonic() >= deadline:
                break
            time.sleep(_RETRY_S)
        is_complete = self._adopt()
        self._tidy()
        if busy:
            return self._note(
                f"{busy[0]}.lock is held, so the sandbox's change to that file waits for the next run. If no git"
                " command is at work, remove the lock."
            )
        for mirror in self._mirrors:
            for name, fault in mirror.faults.items():
                if name not in ("config", "config.worktree"):
                    self._note(f"The sandbox's change to {mirror.real.path / name} cannot be copied: {fault}.")
                    is_complete = False
        if is_complete:
            return self.remove()
        kept = self._folder.with_name(self._folder.name.replace("view-", "kept-", 1))
        self._folder.rename(kept)
        return self._note(
            f"What the sandbox wrote is in {kept / 'git'}. Run no git command there, and remove it after."
        )

    def remove(self) -> None:
        (self._folder / "manifest").unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _adopt(self) -> bool:
        """Take in the git directories that the sandbox made. False if some of its work is still only in the view."""
        known = {*self._manifest.mirrored, *self._manifest.listed}
        try:
            found = [each for kind in ("modules", "worktrees") for each in _nested_in(self._private / kind)]
            is_complete = not any(self._private.glob("*/.git"))  # a checkout in a bare repository
        except (OSError, RecursionError):
            return False
        for inner in (each.relative_to(self._private) for each in found):
            if str(inner) not in known:
                try:
                    made = NoFollowFolder(self._private, inner, self._folder)
                    adopt(made, self._top, self._path_policy)
                    made.write("HEAD", None)  # so that a second finish passes it over
                except (OSError, ValueError, Refused) as error:
                    self._note(f"{self._top / inner}, which the sandbox made, cannot be kept: {error}.")
                    is_complete = False
        return is_complete

    def _tidy(self) -> None:
        """Report settings that were not kept, and remove worktrees that the sandbox deleted and links that it made."""
        for mirror in self._mirrors:
            real = mirror.real.path
            if keys := mirror.unsaved_keys:
                self._note(f"These git settings of {real} ended with the sandbox: {', '.join(sorted(keys)[:20])}.")
            if (
                is_worktree_entry(real)
                and not os.path.lexists(mirror.view.path)
                and not follow_pointer(real / "gitdir")
            ):
                shutil.rmtree(real, ignore_errors=True)  # the sandbox removed the worktree
            for name in (name for name in ("refs", "logs", "rr-cache") if not (real / name).is_symlink()):
                for link in remove_links(real / name, self._manifest.began_ns):
                    self._note(f"{link} was made a link during the run, which git would write through. It is removed.")


def _nested_in(folder: Path) -> list[Path]:
    return list(git_directories_in(folder)) if folder.is_dir() and not folder.is_symlink() else []


def _copy(source: NoFollowFolder, target: NoFollowFolder, names: Collection[str]) -> None:
    for name in names:
        target.write(name, source.read(name))
