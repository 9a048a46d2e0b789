"""A worktree's trash folder, which gets what no commit has before the worktree is removed."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from fleetlog.actors.host.git import git_entries
from fleetlog.actors.host.sandbox.git_view.layout import follow_pointer
from fleetlog.actors.host.worktrees import submodules
from fleetlog.actors.host.worktrees.history import gitlinks_in
from fleetlog.actors.host.worktrees.leftovers import WorktreeLeftovers, move_into, reveal_edits


def trash_uncommitted(folder: Path, original: Path, trash: Path, declared: Collection[str] = ()) -> None:
    """Move what differs from a checkout's last commit to the trash, with the same of each of its submodules."""
    empty_submodules = []
    for path in gitlinks_in(folder):
        if not submodules.is_own_submodule(folder, path):
            empty_submodules.append(path)  # git does not look at what is written there
            continue
        git_dir = follow_pointer(folder / path / ".git")
        trash_uncommitted(folder / path, original / path, trash / path)
        if git_dir and submodules.has_only_copy(folder / path, original / path):
            move_into(trash, f"{path}.git", git_dir)
    reveal_edits(folder)
    leftovers = WorktreeLeftovers(folder, trash)
    changed = git_entries(folder, "diff", "--name-only", "--no-renames", "--ignore-submodules", "HEAD", "--")
    leftovers.move_to_trash([*leftovers.entries(), *changed, *empty_submodules], declared)


def files_in_trash(trash: Path) -> Iterator[Path]:
    """Yield the files in a trash folder. A git directory counts as one."""
    for folder, inner, names in os.walk(trash):
        whole = [name for name in inner if name.endswith(".git")]
        inner[:] = sorted(set(inner) - set(whole))
        yield from (Path(folder, name) for name in sorted((*names, *whole)))
