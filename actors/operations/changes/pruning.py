"""What Fleetlog keeps so that no work is lost, and deleting that when the operator asks."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from fleetlog.actors.host.git import FLEETLOG_EMAIL, delete_branch, git, printable, tip_of
from fleetlog.actors.host.snapshots.store import SnapshotStore
from fleetlog.actors.host.worktrees.leftovers import delete_folder
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.settling import settle_all
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.history import kept_work, settled_changes
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.text import format_size


class KeptItem(Struct, frozen=True):
    """A branch that no change needs any more, a folder in the trash, or the files by which a run can be undone."""

    kind: Literal["branch", "trash", "undo"]
    name: str
    place: str  # the repository, or the folder itself
    size: int  # in bytes
    time: datetime


def kept_items(fleet: OpenInstance) -> list[KeptItem]:
    board = fold(fleet.log, Board())
    busy = {*board.changes.open, *(each.task for each in board.changes.leaving.values())}
    branches = {(each.begun.repository, each.branch): each for each in settled_changes(fleet, board).values()}
    for branch, change in board.changes.leaving.items():
        branches.pop((change.begun.repository, branch), None)
    kept = kept_work(fleet, board)
    rescued = {(each.repository, each.branch) for each in kept if each.branch and each.task not in busy}
    items = [_branch(*key, branches.get(key)) for key in (*branches, *sorted(rescued - branches.keys()))]
    in_use = {
        folder.name for parent in ("_tasks", "_issues") for folder in (fleet.instance.root / "work" / parent).glob("*")
    }
    items += (_folder("trash", each) for each in sorted(fleet.instance.trash.glob("*")) if each.name not in in_use)
    items += (
        _folder("undo", each) for each in sorted(SnapshotStore(fleet.instance.workdir_snapshots).edits_folder.glob("*"))
    )
    return [item for item in items if item]


def _branch(repository: str, name: str, change: Change | None) -> KeptItem | None:
    folder = Path(repository)
    if not (tip := tip_of(folder, name)):
        return None
    seconds, _, committer = git(folder, "log", "-1", "--format=%ct %ce", tip, "--").partition(" ")
    is_as_left = not change or committer == FLEETLOG_EMAIL or (change.proposed and change.proposed.commit == tip)
    if change and not is_as_left and int(seconds) >= int(change.since.timestamp()):
        return None  # the operator has gone on with it, so it is theirs
    size = git(
        folder, "rev-list", "--disk-usage", "--objects", tip, "--not", "--exclude=fleetlog/*", "--branches", "--remotes"
    )
    time = change.since if change else datetime.fromtimestamp(int(seconds), UTC)
    return KeptItem("branch", name, repository, int(size), time)


def _folder(kind: Literal["trash", "undo"], folder: Path) -> KeptItem | None:
    with suppress(FileNotFoundError):
        size = sum(Path(place, name).lstat().st_size for place, _, names in os.walk(folder) for name in names)
        return KeptItem(
            kind, printable(folder.name), str(folder), size, datetime.fromtimestamp(folder.stat().st_mtime, UTC)
        )
    return None


def prunable(caller: Caller, before: datetime | None) -> list[KeptItem]:
    """Return what can be pruned: all that is kept, or what has been since before a time."""
    caller.must_be_operator("prune")
    settle_all(caller)
    return [item for item in kept_items(caller) if not before or item.time < before]


def prune(caller: Caller, items: list[KeptItem]) -> list[str]:
    """Delete these for good, and return why any of them stays."""
    caller.must_be_operator("prune")
    problems = []
    for item in items:
        try:
            if item.kind == "branch":
                delete_branch(Path(item.place), item.name)
            else:
                delete_folder(Path(item.place))
        except (Refused, OSError) as error:
            problems.append(f"{item.name} stays. {error}")
    SnapshotStore(caller.instance.workdir_snapshots).drop_idle_copies()
    return problems


def describe_sizes(items: list[KeptItem]) -> str:
    """Say how many things of each kind there are, and how large they are."""
    nouns = {
        "branch": ("branch", "branches"),
        "trash": ("trash folder", "trash folders"),
        "undo": ("run to undo", "runs to undo"),
    }
    parts = []
    for kind, (one, many) in nouns.items():
        if sizes := [item.size for item in items if item.kind == kind]:
            parts.append(f"{len(sizes):,} {one if len(sizes) == 1 else many} ({format_size(sum(sizes))})")
    return ", ".join(parts)
