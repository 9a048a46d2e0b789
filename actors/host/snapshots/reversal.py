"""Taking a set of edits back, while keeping what was written since."""

import os
import stat
from pathlib import Path

from fleetlog.actors.host.git import git_bytes, printable
from fleetlog.actors.host.sandbox.path_policy import is_direct
from fleetlog.actors.host.snapshots.edits import FileEdits
from fleetlog.actors.host.snapshots.files import are_same, copy_file, delete_file, file_at, is_executable
from fleetlog.events.errors import Refused


def plan_reversal(edits: FileEdits, reversal: FileEdits) -> list[str]:
    """Fill `reversal` with the edits that take `edits` back in their checkout, and return the files that conflict."""
    checkout = Path(edits.manifest.checkout)
    conflicts = []
    for path in edits.manifest.paths:
        before, after, now = (file_at(side, path) for side in (edits.before, edits.after, checkout))
        if are_same(now, before):
            continue
        if now:
            copy_file(now, reversal.before / path)
        if are_same(now, after):
            if before:
                copy_file(before, reversal.after / path)
        elif not (now and after and before and _merge(now, after, before, reversal.after / path)):
            conflicts.append(path)
            continue
        if not are_same(now, file_at(reversal.after, path)):
            reversal.manifest.paths.append(path)
    deleted = {path for path in reversal.manifest.paths if not file_at(reversal.after, path)}
    conflicts += (
        path for path in reversal.manifest.paths if path not in deleted and _is_blocked(checkout, path, deleted)
    )
    return sorted(map(printable, conflicts))


def _merge(now: Path, after: Path, before: Path, result: Path) -> bool:
    """Write the file as it is now, without the edit from `before` to `after`. False if they touch the same lines."""
    if now.is_symlink() or after.is_symlink() or before.is_symlink():
        return False
    try:
        merged = git_bytes(Path("/"), "merge-file", "--stdout", str(now), str(after), str(before))
    except Refused:
        return False
    mode = before if is_executable(before) != is_executable(after) else now
    result.parent.mkdir(parents=True, exist_ok=True)
    result.write_bytes(merged)
    result.chmod(stat.S_IMODE(mode.stat().st_mode))
    return True


def _is_blocked(checkout: Path, path: str, deleted: set[str]) -> bool:
    """Whether a file cannot be written, since something that stays is in its place, or in that of a folder above it."""
    parents = [str(parent) for parent in Path(path).parents[:-1]]
    if not deleted.isdisjoint(parents):
        return False
    if not is_direct(checkout, path) or any(file_at(checkout, parent) for parent in parents):
        return True
    if file_at(checkout, path) or not os.path.lexists(checkout / path):
        return False
    inside = {str(each.relative_to(checkout)) for each in (checkout / path).rglob("*") if not each.is_dir()}
    return not (inside and inside <= deleted)


def apply_edits(edits: FileEdits) -> None:
    """Save the edits, and make them in their checkout. Raises Refused first if a file is not as they expect."""
    checkout = Path(edits.manifest.checkout)
    paths = edits.manifest.paths
    if moved := next(
        (each for each in paths if not are_same(file_at(checkout, each), file_at(edits.before, each))), None
    ):
        raise Refused(f"{printable(moved)} has changed just now. Try again.")
    edits.save()
    for path in sorted(paths, key=lambda each: bool(file_at(edits.after, each))):
        now = file_at(checkout, path)
        if not (wanted := file_at(edits.after, path)):
            delete_file(checkout, path)
            continue
        keeps_mode = (
            now and not (now.is_symlink() or wanted.is_symlink()) and is_executable(now) == is_executable(wanted)
        )
        if now and keeps_mode:  # a commit has only the executable bit, so a private file would become readable
            wanted.chmod(stat.S_IMODE(now.stat().st_mode) & stat.S_IMODE(wanted.stat().st_mode) | stat.S_IRUSR)
        copy_file(wanted, checkout / path)
