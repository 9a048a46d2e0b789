"""The parts of a repository that git runs or obeys on the host, and that an agent must therefore not write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fleetlog.actors.host.sandbox.reach import Reach
from fleetlog.events.errors import Refused

# With the inert content of each that is made where it is missing, since a gap is room to write one.
_FILES = {"config": "", "config.worktree": "", "commondir": "./\n"}  # libgit2 would not take a bare dot
_FOLDERS = ("hooks", "remotes", "branches")
_DEPTH, _BREADTH = 3, 2000
_PASSED_OVER = (".git", "node_modules", ".venv")


def is_gits_own(path: Path) -> bool:
    """Whether it is in a git directory, a bare one too."""
    return any(each.name.lower() == ".git" or _is_git_directory(each) for each in (path, *path.parents))


def git_folder_of(checkout: Path) -> Path | None:
    """Where a worktree's or a submodule's commits go. An agent can write a `.git` file, so that must point back."""
    own = _directory_at(checkout)
    if not own or own.is_relative_to(checkout) or checkout / ".git" not in _pointers_to(own):
        return None
    return _followed(own / "commondir") or own


def guarded_under(top: Path, reach: Reach) -> list[Path]:
    """Of a folder, and of the repositories that lie a little way below it."""
    found, level = guarded_in(top, reach), [] if _is_git_directory(top) else [top]
    for _ in range(_DEPTH):
        level = list(
            islice((inner for folder in level for inner in _folders_in(folder) if inner not in reach.closed), _BREADTH)
        )
        found += [each for folder in level if os.path.lexists(folder / ".git") for each in guarded_in(folder, reach)]
    return found


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(each) for each in entries if each.is_dir(follow_symlinks=False) and each.name not in _PASSED_OVER]
    return []


def guarded_in(folder: Path, reach: Reach) -> list[Path]:
    """Within the reach: in every git directory that a folder leads to, with the files that point to one."""
    own = folder if _is_git_directory(folder) else _directory_at(folder)
    top = own and (_followed(own / "commondir") or own)
    found = [folder / ".git"] if (folder / ".git").is_file() else []
    is_guarded = top is not None and reach.holds(top) and _is_git_directory(top)
    # Seen from a worktree, the others come and go during the run, so the folder that holds them all is sealed.
    mine = [each for each in map(_directory_at, reach.open) if top and each and each.parent == top / "worktrees"]
    found += [mine[0].parent] if is_guarded and mine else []
    for each in _with_nested(top, mine) if top and is_guarded else ():
        # A submodule's or a worktree's checkout finds its git directory through a file.
        found += [*_sealed(each), *(file for file in _pointers_to(each) if file.is_file())]
    if link := next((each for each in (folder / ".git", *found) if each.is_symlink() and reach.steers(each)), None):
        raise Refused(f"{link} is a link, which a sandbox cannot keep from being replaced. Put the thing itself there.")
    return [each for each in dict.fromkeys(found) if reach.holds(each)]


def _is_git_directory(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD") and any(os.path.exists(folder / each) for each in ("objects", "commondir"))  # noqa: PTH110, PTH113


def _directory_at(checkout: Path) -> Path | None:
    return (checkout / ".git").resolve() if (checkout / ".git").is_dir() else _followed(checkout / ".git")


def _followed(pointer: Path) -> Path | None:
    with suppress(OSError, ValueError):
        target = (pointer.parent / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()).resolve()
        return target if target.exists() else None
    return None


def _with_nested(folder: Path, worktrees: Sequence[Path] = ()) -> Iterator[Path]:
    """A submodule's name can have slashes, and each submodule and worktree has others of its own."""
    is_git = _is_git_directory(folder)
    if is_git:
        yield folder
    for inner in (folder / "modules", *(worktrees or [folder / "worktrees"])) if is_git else folder.iterdir():
        if inner.is_dir() and not inner.is_symlink():
            yield from _with_nested(inner)


def _sealed(folder: Path) -> list[Path]:
    is_worktree = folder.parent.name == "worktrees" and not (folder / "objects").exists()
    names = ["commondir", "config.worktree", "gitdir"] if is_worktree else [*_FILES, *_FOLDERS]
    for path in (folder / name for name in names if not os.path.lexists(folder / name)):
        with suppress(OSError):  # what this user cannot make, neither can the agent
            path.mkdir() if path.name in _FOLDERS else path.write_text(_FILES.get(path.name, ""))
    return [folder / name for name in names if os.path.lexists(folder / name)]


def _pointers_to(folder: Path) -> Iterator[Path]:
    if pointer := _followed(folder / "gitdir"):
        yield pointer
    with suppress(OSError):
        for line in (folder / "config").read_text(errors="replace").splitlines():
            name, _, value = line.partition("=")
            if name.strip() == "worktree":
                yield (folder / value.strip().strip('"')).resolve() / ".git"
