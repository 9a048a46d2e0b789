"""The git guard: it keeps a sandbox from writing what git would run or obey on the host."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from fleetlog.actors.host.sandbox.git_view.layout import followed, is_git_directory, pointers_to, with_nested
from fleetlog.actors.host.sandbox.git_view.view import viewed
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts, mounts_of, pinned
from fleetlog.actors.host.sandbox.path_policy import PathPolicy, opened
from fleetlog.events.errors import Refused

_DEPTH, _BREADTH = 3, 2000
_PASSED_OVER = (".git", "node_modules", ".venv")


@dataclass
class FoundRepositories:
    """The repositories in a folder that a sandbox can write."""

    tops: set[Path] = field(default_factory=set)  # their git directories, but for those that lie within another
    pointers: set[Path] = field(default_factory=set)  # the `.git` files of their worktrees and submodules


class GitGuard:
    """The guard of one run. It looks for repositories once, so one that the run makes stays the run's to change."""

    def __init__(self) -> None:
        self._found: dict[Path, FoundRepositories] = {}

    @contextmanager
    def mounts(
        self, path_policy: PathPolicy, scratch: Path, note: Callable[[str], None], *, writes: bool
    ) -> Iterator[Mounts]:
        """A reach's mounts for one launch, with a view in place of each git directory."""
        folders = [folder for folder in path_policy.open if folder.is_dir()]
        self._found |= {
            folder: _repositories_under(folder, path_policy) for folder in folders if folder not in self._found
        }
        tops = {top for folder in folders for top in self._found[folder].tops if is_git_directory(top)}
        inner = {each for top in tops for each in with_nested(top) if each != top}
        tops -= inner
        pointers = {
            file: followed(file) for folder in folders for file in self._found[folder].pointers if file.is_file()
        }
        mounts = {at: mount for at, mount in mounts_of(path_policy, scratch, writes=writes).items() if at not in inner}
        with ExitStack() as stack:
            views = Mounts()
            for top in sorted(tops):
                views |= stack.enter_context(viewed(top, pointers, path_policy, scratch, note, writes=writes))
            mounts |= views
            if writes:
                mounts |= {file: Mount(file) for file in pointers}
                mounts = pinned(mounts, (*tops, *pointers), path_policy)
            yield mounts
        for file, target in pointers.items():
            if os.path.lexists(file) and followed(file) != target:
                note(_restored(file, target, path_policy))


def _restored(pointer: Path, target: Path | None, path_policy: PathPolicy) -> str:
    """Put back a `.git` file that now leads to a git directory of the sandbox's making, and say what was found.

    Linux drops the mount that guards it when the operator makes the file anew, as `git submodule deinit` does.
    """
    if target and (now := followed(pointer)) and path_policy.holds(now):
        with suppress(OSError, Refused), opened(pointer, writes=True) as file:
            file.write(b"gitdir: %s\n" % os.fsencode(os.path.relpath(target, pointer.parent)))
            return f"{pointer} was replaced during the run, and led to {now}. It leads to {target} again."
    return f"{pointer} was replaced during the run, and leads elsewhere now. Check it before you run git there."


def is_gits_own(path: Path) -> bool:
    """Whether a path is in a git directory, a bare one too."""
    return any(each.name.lower() == ".git" or is_git_directory(each) for each in (path, *path.parents))


def git_folder_of(checkout: Path) -> Path | None:
    """Where a worktree's or a submodule's commits go. An agent can write a `.git` file, so that must point back."""
    own = _directory_at(checkout)
    if not own or own.is_relative_to(checkout) or checkout / ".git" not in pointers_to(own):
        return None
    return followed(own / "commondir") or own


def _repositories_under(top: Path, path_policy: PathPolicy) -> FoundRepositories:
    """Find the repository of a folder, and those that lie a little way below it."""
    folders, level = [top], [] if is_git_directory(top) else [top]
    for _ in range(_DEPTH):
        level = list(
            islice(
                (inner for folder in level for inner in _folders_in(folder) if inner not in path_policy.closed),
                _BREADTH,
            )
        )
        folders += [folder for folder in level if os.path.lexists(folder / ".git")]
    found = FoundRepositories()
    for folder in folders:
        own = folder if is_git_directory(folder) else _directory_at(folder)
        common = own and (followed(own / "commondir") or own)
        files, configs = [folder / ".git"], list[Path]()
        if common and path_policy.holds(common) and is_git_directory(common):
            found.tops.add(common)
            for each in with_nested(common):
                files += pointers_to(each)
                configs += [each / "config", each / "config.worktree"]
        if link := next((each for each in (*files, *configs) if each.is_symlink() and path_policy.steers(each)), None):
            raise Refused(
                f"{link} is a link, which a sandbox cannot keep from being replaced. Put the thing itself there."
            )
        found.pointers |= {file for file in files if file.is_file() and path_policy.holds(file)}
    return found


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(each) for each in entries if each.is_dir(follow_symlinks=False) and each.name not in _PASSED_OVER]
    return []


def _directory_at(checkout: Path) -> Path | None:
    return (checkout / ".git").resolve() if (checkout / ".git").is_dir() else followed(checkout / ".git")
