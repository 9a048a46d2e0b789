"""Whether the conflicts of a merge have been resolved. Only those of text files leave markers."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.git import git, git_entries, is_ancestor, printable
from fleetlog.actors.host.worktrees.secret_files import read_start
from fleetlog.actors.host.worktrees.submodules import own_submodules
from fleetlog.events.errors import Refused
from fleetlog.events.text import first_few

_OURS, _THEIRS = "2", "3"
_GITLINK = "160000"


def unresolved_conflicts(folder: Path, *, is_merging: bool) -> Iterator[str]:
    """Yield a sentence for the agent on each kind of conflict that is still open in a checkout."""
    sides: dict[str, dict[str, str]] = defaultdict(dict)
    for details, _, path in (entry.partition("\t") for entry in git_entries(folder, "ls-files", "--unmerged")):
        mode, blob, stage = details.split()
        if mode != _GITLINK:
            sides[path][stage] = blob
    if (is_merging or sides) and (marked := _files_with_markers(folder)):
        yield f"{first_few(marked)} still has conflict markers. Resolve each, and remove them."
    if undecided := [printable(path) for path, blobs in sides.items() if _is_as_git_left_it(folder, path, blobs)]:
        yield (
            f"{first_few(undecided)} still conflicts: it is binary, or one side deleted it. Decide what stays,"
            " and say so with `git add` or `git rm`."
        )
    for path in own_submodules(folder) if is_merging else ():
        if theirs := _commit_left_out(folder, path):
            yield f"The submodule {printable(path)} lacks the other side's work. Run `git merge {theirs}` in it."


def _files_with_markers(folder: Path) -> list[str]:
    with suppress(Refused):  # `git grep` fails when nothing matches
        marked = git_entries(folder, "grep", "-l", "-I", "-E", "^(<{7}|>{7}) ")
        changed = git_entries(folder, "diff", "--name-only", "--no-renames", "--ignore-submodules", "HEAD")
        return sorted(map(printable, set(marked) & set(changed)))
    return []


def _is_as_git_left_it(folder: Path, path: str, blobs: dict[str, str]) -> bool:
    file = folder / path
    could_have_markers = {_OURS, _THEIRS} <= blobs.keys() and b"\0" not in read_start(file)
    if could_have_markers or file.is_symlink() or not file.is_file():
        return False
    return git(folder, "hash-object", "--", path) == blobs.get(_OURS, blobs.get(_THEIRS))


def _commit_left_out(folder: Path, path: str) -> str | None:
    """Return the commit that the other side of the merge moved a submodule to, if its checkout lacks that."""
    with suppress(Refused):  # the other side has no such submodule
        theirs = git(folder, "rev-parse", f"MERGE_HEAD:{path}")
        was_moved = theirs != git(folder, "rev-parse", f"{git(folder, 'merge-base', 'HEAD', 'MERGE_HEAD')}:{path}")
        return theirs if was_moved and not is_ancestor(folder / path, theirs, "HEAD") else None
    return None
