"""The merges that Fleetlog landed in a checkout while a run worked there. An undo of that run must keep them."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.host.git import (
    SLOW_S,
    WHOLE_INDEX,
    current_branch,
    git,
    git_bytes,
    git_entries,
    is_ancestor,
    nul_separated,
    scratch_index,
    without_repository_filters,
)
from fleetlog.actors.host.snapshots.edits import EditManifest, FileEdits
from fleetlog.actors.host.snapshots.files import are_same, file_at
from fleetlog.actors.host.snapshots.reversal import apply_edits, plan_reversal
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.runs.receipts import RunReceipt, receipt
from fleetlog.actors.operations.tasks.history import find_workflow, settled_changes
from fleetlog.events.changes import ChangeAccepted
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import EventFilter, scan
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.tasks import BOARD
from fleetlog.events.text import first_few
from fleetlog.events.workflows import WorkMerged


class _LandedMerge(Struct, frozen=True):
    """A task's work, which is the difference from `base` to `commit`, and where it was merged."""

    task: str
    repository: Path
    base: str
    commit: str
    target: str
    merged_as: str

    def is_in(self, checkout: Path) -> bool:
        """Say whether a folder has this work now. A rebase keeps only the branch, and a new branch only the commit."""
        top = self.repository
        return top.is_relative_to(checkout) and (
            current_branch(top) == self.target or is_ancestor(top, self.merged_as, "HEAD")
        )


@contextmanager
def without_landed_merges(caller: Caller, run: str, edits: FileEdits) -> Iterator[FileEdits]:
    """Yield a run's edits as they would be had each merge landed before the run began. Raises Refused."""
    found = receipt(caller, run)
    checkout = Path(edits.manifest.checkout)
    merges = [] if found.worktree else [each for each in _merges_during(caller, found) if each.is_in(checkout)]
    if not merges:
        yield edits
        return
    with TemporaryDirectory(dir=caller.instance.workdir_snapshots.resolve()) as scratch:
        own = FileEdits(Path(scratch, "own"), replace(edits.manifest))
        shutil.copytree(edits.folder, own.folder, symlinks=True)
        own.before.mkdir(exist_ok=True)
        for number, merge in enumerate(merges):
            if conflicts := _apply_to_start(own, merge, Path(scratch, str(number))):
                raise Refused(
                    f"{merge.task} was merged while {run} ran, and their edits to {first_few(conflicts)} cannot be told"
                    f" apart, so nothing was changed. Edit by hand: `fleetlog replay {run}` has the diff."
                )
        paths = edits.manifest.paths
        own.manifest.paths = [
            each for each in paths if not are_same(file_at(own.before, each), file_at(own.after, each))
        ]
        yield own


def _merges_during(caller: Caller, found: RunReceipt) -> Iterator[_LandedMerge]:
    board = fold(caller.log, Board())
    until = found.end.seq if found.end else None
    for record in scan(caller.log, EventFilter(found.start.seq, until, [BOARD], ["change.accepted", "work.merged"])):
        match event := record.event:
            case ChangeAccepted():
                change = settled_changes(caller, board, [event.branch]).get(event.branch)
                if change and (work := change.proposed):
                    repository = Path(change.begun.repository)
                    yield _LandedMerge(event.task, repository, work.base, work.commit, event.target, event.commit)
            case WorkMerged() if workflow := find_workflow(caller, board, event.workflow):
                repository = Path(workflow.begun.project)
                yield _LandedMerge(event.task, repository, event.before, event.commit, event.branch, event.commit)


def _apply_to_start(edits: FileEdits, merge: _LandedMerge, scratch: Path) -> list[str]:
    """Apply a merge's work to the files as the run found them, or else return the files that conflict."""
    inner = merge.repository.relative_to(edits.manifest.checkout)
    edited = {str(Path(each).relative_to(inner)) for each in edits.manifest.paths if Path(each).is_relative_to(inner)}
    # Applying the work is reversing its opposite, the edit from `commit` to `base`.
    opposite = FileEdits(scratch / "opposite", EditManifest(str(edits.before)))
    written = _check_out(merge.repository, merge.commit, merge.base, edited, opposite.before / inner)
    written |= _check_out(merge.repository, merge.base, merge.commit, edited, opposite.after / inner)
    opposite.manifest.paths = sorted(str(inner / each) for each in written)
    applied = FileEdits(scratch / "applied", EditManifest(str(edits.before)))
    if not (conflicts := plan_reversal(opposite, applied)):
        apply_edits(applied)
    return conflicts


def _check_out(repository: Path, commit: str, other: str, wanted: Collection[str], folder: Path) -> set[str]:
    """Write into a folder, and return, the wanted files of a commit that differ in another."""
    env = without_repository_filters(repository)
    options = ("-r", "--name-only", "--no-renames", "--diff-filter=d")
    if paths := {
        each for each in git_entries(repository, "diff-tree", *options, other, commit, env=env) if each in wanted
    }:
        with scratch_index(repository) as index:
            env |= index
            git(repository, *WHOLE_INDEX, "read-tree", commit, env=env)
            command = ("checkout-index", "--force", f"--prefix={folder}/", "-z", "--stdin")
            git_bytes(repository, *WHOLE_INDEX, *command, env=env, stdin=nul_separated(paths), timeout_s=SLOW_S)
    return paths
