"""Moving the worktrees and submodules that a sandbox made from its view into the real git directory."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from fleetlog.actors.host.sandbox.git_view import config
from fleetlog.actors.host.sandbox.git_view.layout import (
    SHARED_FOLDERS,
    is_git_directory,
    is_worktree_entry,
    read_pointer,
)
from fleetlog.actors.host.sandbox.git_view.mirror import GitDirMirror
from fleetlog.actors.host.sandbox.git_view.tree import FileContent, NoFollowFolder
from fleetlog.actors.host.sandbox.path_policy import PathPolicy, open_regular_file


def adopt(made: NoFollowFolder, top: Path, path_policy: PathPolicy) -> None:
    """Rebuild a git directory that a sandbox made from its harmless parts, and move it into the real one at once.

    Raises ValueError if it cannot be kept.
    """
    target = top / made.inner
    owner = next(each for each in target.parents if each == top or is_git_directory(each))
    kind, *name = target.relative_to(owner).parts
    is_worktree = is_worktree_entry(made.path)
    if not name or kind != ("worktrees" if is_worktree else "modules") or target.resolve() != target:
        raise ValueError("it is not where git puts one")
    fresh = NoFollowFolder(Path(mkdtemp(dir=made.drafts)), Path(), made.drafts)
    fresh.root.chmod(top.stat().st_mode)
    if is_worktree:
        pointer = read_pointer(made.path / "gitdir", target)
        if not (pointer and _points_back(pointer, target, path_policy)):
            return  # its checkout ended with the sandbox, and its branch is in the repository
        _copy_state(made, fresh, is_worktree=True)
        _move_folders(made, fresh, ("reftable",))
        target = _free_name(target, pointer)
        fresh.write("commondir", FileContent(b"../..\n"))
        fresh.write("gitdir", FileContent(bytes(pointer) + b"\n"))
    else:
        if os.path.lexists(target):
            raise ValueError("one of that name was made outside meanwhile")
        settings = config.parse_config(made.read("config"))
        kept = config.safe_clone_settings(settings)
        if checkout := settings.get("core.worktree", (None,))[-1]:
            real = (target / checkout).resolve()
            if _points_back(real / ".git", target, path_policy):
                kept["core.worktree"] = (os.path.relpath(real, target),)
        _copy_state(made, fresh, is_worktree=False)
        _move_folders(made, fresh, SHARED_FOLDERS)
        fresh.write("config", config.render_config({"core.bare": ("false",)} | kept))
    target.parent.mkdir(parents=True, exist_ok=True)
    fresh.root.rename(target)


def _points_back(pointer: Path, target: Path, path_policy: PathPolicy) -> bool:
    """Whether `pointer` is a regular `.git` file of the sandbox's that names `target`."""
    return (
        pointer.name == ".git"
        and path_policy.can_write(pointer)
        and not pointer.is_symlink()
        and read_pointer(pointer) == target
    )


def _free_name(target: Path, pointer: Path) -> Path:
    """Give a worktree another name where one that was made outside meanwhile has taken its own."""
    names = (target.with_name(f"{target.name}{number or ''}") for number in range(10**6))
    if (free := next(each for each in names if not os.path.lexists(each))) != target:
        with open_regular_file(pointer, writes=True) as file:
            file.write(b"gitdir: " + bytes(free) + b"\n")
    return free


def _copy_state(made: NoFollowFolder, fresh: NoFollowFolder, *, is_worktree: bool) -> None:
    base = NoFollowFolder(Path(mkdtemp(dir=made.drafts)), Path(), made.drafts)
    GitDirMirror(fresh, made, base, is_worktree=is_worktree, added={}).sync(inward=False)
    if not fresh.read("HEAD"):
        raise ValueError("it has no valid HEAD")


def _move_folders(made: NoFollowFolder, fresh: NoFollowFolder, names: tuple[str, ...]) -> None:
    for name in names:
        if (source := made.path / name).is_dir() and not source.is_symlink():
            shutil.move(source, fresh.root / name)
            remove_links(fresh.root / name)


def remove_links(folder: Path, since_ns: int = 0) -> list[Path]:
    """Remove the links below a folder, through which git would append a reflog to any file of the operator's."""
    removed = list[Path]()
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                removed += remove_links(Path(entry), since_ns)
            elif entry.is_symlink() and entry.stat(follow_symlinks=False).st_ctime_ns >= since_ns:
                Path(entry).unlink()
                removed.append(Path(entry))
    return removed
