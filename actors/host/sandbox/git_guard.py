"""The git guard: it keeps a sandbox from writing what git would run or obey on the host."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from fleetlog.actors.host.sandbox.git_view.layout import (
    follow_pointer,
    git_directories_in,
    is_git_directory,
    pointers_to,
)
from fleetlog.actors.host.sandbox.git_view.view import open_view
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts, mounts_of, pin_parents
from fleetlog.actors.host.sandbox.path_policy import PathPolicy, open_regular_file
from fleetlog.events.errors import Refused

_SEARCH_DEPTH = 3
_MOST_FOLDERS_PER_LEVEL = 2000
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
        """Yield a path policy's mounts for one launch, with a private view in place of each git directory."""
        folders = [folder for folder in path_policy.open if folder.is_dir()]
        new_folders = [folder for folder in folders if folder not in self._found]
        self._found |= {folder: _repositories_under(folder, path_policy) for folder in new_folders}
        tops = {top for folder in folders for top in self._found[folder].tops if is_git_directory(top)}
        inner = {each for top in tops for each in git_directories_in(top) if each != top}
        tops -= inner
        pointers = {
            file: follow_pointer(file) for folder in folders for file in self._found[folder].pointers if file.is_file()
        }
        mounts = {at: mount for at, mount in mounts_of(path_policy, scratch, writes=writes).items() if at not in inner}
        with ExitStack() as stack:
            views = Mounts()
            for top in sorted(tops):
                views |= stack.enter_context(open_view(top, pointers, path_policy, scratch, note, writes=writes))
            mounts |= views
            if writes:
                mounts |= {file: Mount(file) for file in pointers}
                mounts = pin_parents(mounts, (*tops, *pointers), path_policy)
            yield mounts
        for file, target in pointers.items():
            if os.path.lexists(file) and follow_pointer(file) != target:
                note(_restore_pointer(file, target, path_policy))


def _restore_pointer(pointer: Path, target: Path | None, path_policy: PathPolicy) -> str:
    """Put back a `.git` file that now leads to a git directory of the sandbox's making, and say what was found.

    Linux drops the mount that guards it when the operator makes the file anew, as `git submodule deinit` does.
    """
    if target and (new_target := follow_pointer(pointer)) and path_policy.can_write(new_target):
        with suppress(OSError, Refused), open_regular_file(pointer, writes=True) as file:
            file.write(b"gitdir: %s\n" % os.fsencode(os.path.relpath(target, pointer.parent)))
            return f"{pointer} was replaced during the run, and led to {new_target}. It leads to {target} again."
    return f"{pointer} was replaced during the run, and leads elsewhere now. Check it before you run git there."


def is_in_git_directory(path: Path) -> bool:
    """Whether a path is in a git directory, a bare one too."""
    return any(each.name.lower() == ".git" or is_git_directory(each) for each in (path, *path.parents))


def git_folder_of(checkout: Path) -> Path | None:
    """Return the git directory that a worktree's or a submodule's commits go to.

    An agent can write a `.git` file, so the directory that it names must point back to the checkout.
    """
    git_dir = _git_directory_of(checkout)
    if not git_dir or git_dir.is_relative_to(checkout) or checkout / ".git" not in pointers_to(git_dir):
        return None
    return follow_pointer(git_dir / "commondir") or git_dir


def _repositories_under(top: Path, path_policy: PathPolicy) -> FoundRepositories:
    """Find the repository of a folder, and those that lie a little way below it."""
    folders = [top]
    level = [] if is_git_directory(top) else [top]
    for _ in range(_SEARCH_DEPTH):
        below = (inner for folder in level for inner in _folders_in(folder) if inner not in path_policy.closed)
        level = list(islice(below, _MOST_FOLDERS_PER_LEVEL))
        folders += [folder for folder in level if os.path.lexists(folder / ".git")]
    found = FoundRepositories()
    for folder in folders:
        git_dir = folder if is_git_directory(folder) else _git_directory_of(folder)
        common = git_dir and (follow_pointer(git_dir / "commondir") or git_dir)
        files = [folder / ".git"]
        configs: list[Path] = []
        if common and path_policy.can_write(common) and is_git_directory(common):
            found.tops.add(common)
            for each in git_directories_in(common):
                files += pointers_to(each)
                configs += [each / "config", each / "config.worktree"]
        if link := next(
            (each for each in (*files, *configs) if each.is_symlink() and path_policy.can_redirect(each)), None
        ):
            raise Refused(
                f"{link} is a link, which a sandbox cannot keep from being replaced. Put the thing itself there."
            )
        found.pointers |= {file for file in files if file.is_file() and path_policy.can_write(file)}
    return found


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(each) for each in entries if each.is_dir(follow_symlinks=False) and each.name not in _PASSED_OVER]
    return []


def _git_directory_of(checkout: Path) -> Path | None:
    return (checkout / ".git").resolve() if (checkout / ".git").is_dir() else follow_pointer(checkout / ".git")
