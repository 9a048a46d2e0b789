"""Copies the ignored files that the operator lists, such as `.env`, from their checkout into a worktree."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from fleetlog.actors.host.git import git_entries, printable
from fleetlog.actors.host.sandbox.path_policy import open_regular_file


def copy_listed_files(
    checkout: Path, worktree: Path, patterns: Sequence[str], closed: Sequence[Path]
) -> tuple[list[str], list[str]]:
    """Copy the untracked files that match the patterns. Return their paths, and a sentence on each thing passed over.

    No link is followed on either side, and nothing under a `closed` path is copied.
    """
    checkout, worktree = checkout.resolve(), worktree.resolve()
    copied: list[str] = []
    notes: list[str] = []
    for pattern in patterns:
        if not (paths := list(_matching(checkout, pattern))):
            notes.append(f"{pattern} is listed to be copied, and {checkout} has no untracked file of that name.")
        for path in paths:
            source, target = checkout / path, worktree / path
            if os.path.lexists(target) or any(map(source.is_relative_to, closed)):
                continue
            if source.resolve() != source or target.resolve() != target:
                notes.append(f"{printable(path)} is not copied into the worktree, since it is a link or behind one.")
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            with open_regular_file(source) as content, open_regular_file(target, writes=True) as copy:
                os.fchmod(copy.fileno(), os.fstat(content.fileno()).st_mode & 0o777)
                shutil.copyfileobj(content, copy)
            copied.append(path)
    return copied, notes


def _matching(checkout: Path, pattern: str) -> Iterator[str]:
    """Yield the untracked files that a pattern names, or that lie in a folder which it names. Git follows no link."""
    stem = pattern.strip().removeprefix("./").rstrip("/")
    paths = git_entries(checkout, "ls-files", "--others", "--", f":(glob){stem}", f":(glob){stem}/**")
    return (path for path in paths if not path.endswith("/"))
