"""The parts of a repository that git runs or obeys on the host, and that an agent must therefore not write."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# With the inert content of each that is made where it is missing, since a gap is room to write one.
_FILES = {"config": "", "config.worktree": "", "commondir": ".\n"}
_FOLDERS = ("hooks", "remotes", "branches")


def is_gits_own(path: Path) -> bool:
    """Whether it is in a git directory, a bare one too."""
    return any(each.name.lower() == ".git" or _is_git_directory(each) for each in (path, *path.parents))


def guarded_in(workdir: Path) -> list[Path]:
    """In every git directory that the work directory reaches, with the files that point to one."""
    if not (own := _directory_at(workdir)):
        return []
    found = list[Path]()
    for folder in _with_nested(_followed(own / "commondir") or own):
        found += _sealed(folder)
        # A submodule's or a worktree's checkout finds its git directory through a file.
        found += [file for file in _pointers_to(folder) if file.is_file()]
    return [*dict.fromkeys([*found, *([workdir / ".git"] if (workdir / ".git").is_file() else [])])]


def _is_git_directory(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD") and any(os.path.exists(folder / each) for each in ("objects", "commondir"))  # noqa: PTH110, PTH113


def _directory_at(checkout: Path) -> Path | None:
    return (checkout / ".git").resolve() if (checkout / ".git").is_dir() else _followed(checkout / ".git")


def _followed(pointer: Path) -> Path | None:
    with suppress(OSError, ValueError):
        target = (pointer.parent / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()).resolve()
        return target if target.exists() else None
    return None


def _with_nested(folder: Path) -> Iterator[Path]:
    """A submodule's name can have slashes, and each submodule and worktree has others of its own."""
    is_git = _is_git_directory(folder)
    if is_git:
        yield folder
    for inner in (folder / "modules", folder / "worktrees") if is_git else folder.iterdir():
        if inner.is_dir() and not inner.is_symlink():
            yield from _with_nested(inner)


def _sealed(folder: Path) -> list[Path]:
    is_worktree = folder.parent.name == "worktrees" and not (folder / "objects").exists()
    names = ["commondir", "config.worktree", "gitdir"] if is_worktree else [*_FILES, *_FOLDERS]
    for path in (folder / name for name in names if not os.path.lexists(folder / name)):
        with suppress(OSError):  # what this user cannot make, neither can the agent
            path.mkdir() if path.name in _FOLDERS else path.write_text(_FILES.get(path.name, ""))
    return [(folder / name).resolve() for name in names if (folder / name).exists()]


def _pointers_to(folder: Path) -> Iterator[Path]:
    if pointer := _followed(folder / "gitdir"):
        yield pointer
    with suppress(OSError):
        for line in (folder / "config").read_text(errors="replace").splitlines():
            name, _, value = line.partition("=")
            if name.strip() == "worktree":
                yield (folder / value.strip().strip('"')).resolve() / ".git"
