"""How a git directory is laid out, and which files point to one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Git locks and renames within these, so both sides can use the real ones at once. None names a program.
SHARED_FOLDERS = ("objects", "refs", "logs", "info", "lfs", "rr-cache", "reftable")
_POINTER_BYTES = 2**13


def is_git_directory(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD") and any(os.path.exists(folder / each) for each in ("objects", "commondir"))  # noqa: PTH110, PTH113


def is_git_config(file: Path) -> bool:
    """Whether a file is the config of a repository or of one of its worktrees."""
    return file.name in ("config", "config.worktree") and is_git_directory(file.parent)


def is_worktree_entry(folder: Path) -> bool:
    """Whether a git directory is a linked worktree's."""
    return folder.parent.name == "worktrees" and not (folder / "objects").exists()


def follow_pointer(pointer: Path) -> Path | None:
    """Return where a `.git`, `gitdir` or `commondir` file leads, if that exists."""
    target = read_pointer(pointer)
    return target if target and os.path.exists(target) else None  # noqa: PTH110


def read_pointer(pointer: Path, base: Path | None = None) -> Path | None:
    """Return the path in a `.git`, `gitdir` or `commondir` file.

    A relative one starts from `base`, or else from the file's folder.
    """
    with suppress(OSError, ValueError, RuntimeError):
        if pointer.is_file():
            with pointer.open("rb") as file:
                text = os.fsdecode(file.read(_POINTER_BYTES))
            return ((base or pointer.parent) / text.removeprefix("gitdir:").strip()).resolve()
    return None


def git_directories_in(folder: Path) -> Iterator[Path]:
    """Yield the git directories at and below a folder, outermost first: those of submodules and linked worktrees."""
    if is_git := is_git_directory(folder):
        yield folder
    with suppress(FileNotFoundError):
        # A submodule's name can have slashes.
        for inner in (folder / "modules", folder / "worktrees") if is_git else sorted(folder.iterdir()):
            if inner.is_dir() and not inner.is_symlink():
                yield from git_directories_in(inner)


def pointers_to(folder: Path) -> Iterator[Path]:
    """Yield the `.git` file of the checkout that a worktree's or a submodule's git directory names."""
    if pointer := follow_pointer(folder / "gitdir"):
        yield pointer
    with suppress(OSError):
        config = folder / "config"
        for line in config.read_text(errors="replace").splitlines() if config.is_file() else ():
            name, _, value = line.partition("=")
            if name.strip() == "worktree":
                yield (folder / value.strip().strip('"')).resolve() / ".git"
