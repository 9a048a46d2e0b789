"""Taking back what one run changed in the operator's files. An undo is recorded as a run is, and so can be undone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.host.git import git_entries, printable
from fleetlog.actors.host.locks import locked_unless
from fleetlog.actors.host.snapshots.edits import EditManifest, FileEdits
from fleetlog.actors.host.snapshots.reversal import apply_edits, plan_reversal
from fleetlog.actors.host.snapshots.store import SnapshotStore
from fleetlog.actors.host.worktrees.leftovers import delete_folder, move_into
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.landed_merges import without_landed_merges
from fleetlog.actors.operations.runs.receipts import RunReceipt, receipt
from fleetlog.actors.operations.tasks.history import settled_changes
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest, EventFilter, EventLog, read_string, scan
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import UNDOS, RunDiffSkipped, RunUndone
from fleetlog.events.text import Text, first_few


@dataclass(frozen=True)
class PlannedUndo:
    """The edits that would take a run or an undo back. Nothing has been changed yet."""

    name: str
    undoes: str
    run: str
    edits: FileEdits
    left_alone: list[str]  # too large to have a copy

    @property
    def checkout(self) -> Path:
        return Path(self.edits.manifest.checkout)


def undos_in(log: EventLog) -> list[RunUndone]:
    return [each.event for each in scan(log, EventFilter(streams=[UNDOS])) if isinstance(each.event, RunUndone)]


def undone_runs(undos: list[RunUndone]) -> dict[str, str]:
    """Return each run whose edits are taken back at present, with the undo that did that."""
    undone: dict[str, str] = {}
    for each in undos:
        if not undone.pop(each.run, None):
            undone[each.run] = each.undo
    return undone


@contextmanager
def planning_undo(caller: Caller, typed: str) -> Iterator[PlannedUndo]:
    """Yield the undo of a run, or of an earlier undo, for `apply_undo`. Raises Refused, as on a conflict."""
    caller.must_be_owner("undo a run")
    store = SnapshotStore(caller.instance.workdir_snapshots)
    with locked_unless(caller.instance.data / "locks/undo", lambda: True):
        undos = undos_in(caller.log)
        undoes, run = _resolve(caller, typed, undos)
        if not (edits := store.edits_of(undoes)):
            raise Refused(
                f"The copies of the files that {undoes} changed are not on this machine: they were pruned, it ran on"
                f" another node, or the log was restored. `fleetlog replay {run}` has its diff."
            )
        if not Path(checkout := edits.manifest.checkout).is_dir():
            raise Refused(f"{undoes} worked in {checkout}, which is gone. Put that folder back.")
        name = f"u{len(undos) + 1}"
        reversal = FileEdits(store.edits_folder / name, EditManifest(checkout))
        if FileEdits.read(reversal.folder):  # an undo that was cut off may have the only copy of a file
            move_into(caller.instance.trash / "undo", name, reversal.folder)
        delete_folder(reversal.folder)
        try:
            with without_landed_merges(caller, run, edits) if undoes == run else nullcontext(edits) as own:
                _plan(undoes, run, own, reversal)
            yield PlannedUndo(name, undoes, run, reversal, list(map(printable, edits.manifest.too_large)))
        finally:
            if not FileEdits.read(reversal.folder):
                delete_folder(reversal.folder)


def _plan(undoes: str, run: str, edits: FileEdits, reversal: FileEdits) -> None:
    if conflicts := plan_reversal(edits, reversal):
        raise Refused(
            f"Later edits to {first_few(conflicts)} conflict with taking {undoes} back, so nothing"
            f" was changed. Undo the later runs first, or edit by hand: `fleetlog replay {run}` has the diff."
        )
    if not reversal.manifest.paths:
        too_large = printable(first_few(edits.manifest.too_large))
        rest = f" It also changed {too_large}, which was too large to keep a copy of." if too_large else ""
        raise Refused(
            f"{edits.manifest.checkout} has none of the edits of {undoes}, so there is nothing to undo.{rest}"
        )


def _resolve(caller: Caller, typed: str, undos: list[RunUndone]) -> tuple[str, str]:
    """Return the id of what is to be undone, and the run at the start of its chain."""
    if re.fullmatch(r"u\d+", name := typed.strip().lower()):
        if not (asked := next((each for each in undos if each.undo == name), None)):
            raise NotFound(f"There is no undo {name[:40]}. `fleetlog log --stream undos` lists them.")
        if (last := [each.undo for each in undos if each.run == asked.run][-1]) != name:
            raise Refused(f"{name} was undone already. The latest undo of {asked.run} is {last}.")
        return name, asked.run
    found = receipt(caller, typed or "-")
    run = found.started.run
    if undo := undone_runs(undos).get(run):
        raise Refused(f"{run} was undone already. `fleetlog undo {undo}` brings its edits back.")
    _must_have_edits(caller, found)
    return run, run


def _must_have_edits(caller: Caller, found: RunReceipt) -> None:
    run = found.started.run
    if not found.finished:
        raise Refused(f"{run} is still running. Wait for it, or end it with `fleetlog stop {found.started.agent}`.")
    if not (diff := found.recorded_diff):
        if skipped := next((step.event for step in found.steps if isinstance(step.event, RunDiffSkipped)), None):
            raise Refused(f"What {run} changed was not recorded. {read_string(caller.log, skipped.reason)}")
        raise Refused(f"{run} changed no file, so there is nothing to undo. Files that git ignores do not count.")
    if not diff.checkout:
        raise Refused(f"{run} is from before files were copied for an undo. `fleetlog replay {run}` has its diff.")
    if not (worktree := found.worktree):
        return
    board = fold(caller.log, Board())
    task = found.started.task
    if any(each.branch == worktree.branch for each in board.changes.open.values()):
        raise Refused(
            f"The work of {run} is not in your checkout, but in the change of {task}. `fleetlog task discard {task}`"
            f" drops that, and `fleetlog task revise {task} TEXT` has a part of it taken back."
        )
    settled = settled_changes(caller, board, [worktree.branch]).get(worktree.branch)
    was_discarded = settled and settled.stage != "accepted"
    if worktree.is_merging and not was_discarded:
        raise Refused(
            f"{run} resolved a merge conflict, which an undo would bring back. `fleetlog task diff {task}` shows"
            " the whole change, and `git revert` takes that back."
        )
    if was_discarded or not Path(diff.checkout, ".git").exists():
        raise Refused(f"The work of {run} is not in a checkout of yours, but on {worktree.branch}. Use git there.")


def apply_undo(caller: Caller, planned: PlannedUndo) -> list[str]:
    """Change the files, record that, and return the printable paths of those that still have changes staged."""
    caller.must_be_owner("undo a run")
    undone = RunUndone(
        undo=planned.name,
        undoes=planned.undoes,
        run=planned.run,
        checkout=printable(str(planned.checkout)),
        diff=Text.of(planned.edits.diff()),
    )
    apply_edits(planned.edits)
    caller.log.append(AppendRequest([undone], caller.by))
    return [printable(path) for path in _staged_among(planned.checkout, planned.edits.manifest.paths)]


def _staged_among(checkout: Path, paths: list[str]) -> list[str]:
    with suppress(Refused):  # the folder is in no repository
        return sorted(set(paths) & set(git_entries(checkout, "diff", "--cached", "--name-only", "--no-renames", "--")))
    return []
