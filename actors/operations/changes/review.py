"""Reading the changes that wait, and sending one back or discarding it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from fleetlog.actors.host.git import git_bytes, tip_of
from fleetlog.actors.host.locks import LockWaitCancelled
from fleetlog.actors.instance.workspaces import worktree_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.settling import settle_all
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.change_rows import ChangeRow, change_row, describe_kept
from fleetlog.actors.operations.tasks.history import tasks_named
from fleetlog.events.changes import ChangeAccepted, ChangeDiscarded, LeftoverWorkKept
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import EventFilter, scan
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.changes import pushes, review
from fleetlog.events.rules.chat.approvals import ApprovalsState
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.tasks import BOARD, TaskParked
from fleetlog.events.text import Text

_PATIENCE_S = 10  # a run keeps its worktree for a moment after its end


def waiting_changes(caller: Caller) -> list[ChangeRow]:
    """List the changes that wait for review or are held, the oldest first."""
    settle_all(caller)
    board = fold(caller.log, Board())
    rows = (change_row(caller.log, board, each) for each in board.changes.open.values() if each.stage == "waiting")
    return [row for row in rows if row]


def latest_change(fleet: OpenInstance, typed: str) -> ChangeRow:
    """Return a task's change, whether it waits or is settled. Raises Refused if it has none."""
    board = fold(fleet.log, Board())
    name = board.task_id(typed)
    change = board.changes.open.get(name) or tasks_named(fleet, board, [name]).changes.get(name)
    if row := change_row(fleet.log, board, change):
        return row
    if task := board.tasks.get(name):
        if task.issue:
            raise Refused(f"{name} is an issue, whose work is reviewed in its pull request or on its branch.")
        raise Refused(f"{name} is not done, so it has no change yet. `fleetlog task show {name}` says how far it is.")
    raise Refused(
        f"{name} has no change to review: it changed no file, worked in place, or was merged by its plan."
        f" `fleetlog task show {name}` lists its runs, and `fleetlog replay RUN` shows what one changed."
    )


def diff_of_change(row: ChangeRow, *, stat: bool = False) -> str:
    """Return a change's diff, or its diffstat."""
    options = ("--stat=100", "--summary") if stat else ("--patch", "--submodule=diff")
    if not Path(row.project).is_dir():
        raise Refused(f"The repository {row.project} is gone. Put it back, or leave a link to its new place there.")
    try:
        printed = git_bytes(
            Path(row.project), "diff-tree", "-r", "--find-renames", *options, row.base, row.commit, "--"
        )
    except Refused:
        raise Refused(
            f"The commits of {row.task} are no longer in {row.project}. `fleetlog replay RUN` has the diff of each run."
        ) from None
    return printed.decode(errors="replace")


def open_change(fleet: OpenInstance, board: Board, typed: str) -> Change:
    """Return a task's change that is not settled, or refuse with what became of it."""
    if (change := board.changes.open.get(board.task_id(typed))) and change.proposed:
        return change
    row = latest_change(fleet, typed)
    when = format_local(row.since, fleet.zone)
    if row.status == "accepted":
        raise Refused(
            f"{row.task} was accepted already ({when}), and is in {row.target} as {str(row.merged_as)[:10]}."
            f" `fleetlog undo RUN` takes a run's edits back, and `fleetlog task show {row.task}` lists its runs."
        )
    way_out = f"`git merge {row.branch}` still takes it" if tip_of(Path(row.project), row.branch) else "Add a new task"
    raise Refused(f"The change of {row.task} was {row.status} ({when}). {way_out}.")


@contextmanager
def holding_worktree(fleet: OpenInstance, change: Change) -> Iterator[None]:
    """Keep runs, and other reviews, away from a change during the block."""
    deadline = time.monotonic() + _PATIENCE_S
    try:
        with worktree_of(fleet.instance, change).occupied(lambda: time.monotonic() > deadline):
            yield
    except LockWaitCancelled:
        raise Refused(f"{change.task} is being worked on or accepted. Try again when that has ended.") from None


def revise_change(caller: Caller, typed: str, comment: str) -> ChangeRow:
    """Send a change back to its agent with a comment."""
    caller.must_be_owner("send a change back")
    if not comment.strip() or len(comment.encode(errors="replace")) > MAX_MESSAGE_BYTES:
        raise Refused("Say what is to be different, in up to 1 MiB.")
    return _decide(
        caller,
        StateTracker(caller.log),
        typed,
        lambda board, change: review.send_back(board, change, Text.of(comment), caller.now()),
    )


def discard_change(caller: Caller, typed: str) -> ChangeRow:
    """Discard a change. Its branch stays until it is pruned."""
    caller.must_be_owner("discard a change")
    folds = StateTracker(caller.log)
    control, asked, answers = (
        folds.add(FleetControlState()),
        folds.add(pushes.PushesState()),
        folds.add(ApprovalsState()),
    )

    def rule(board: Board, change: Change) -> list[Event]:
        return [*review.discard(board, control, change, caller.now()), *pushes.withdraw(asked, answers, change.task)]

    row = _decide(caller, folds, typed, rule)
    settle_all(caller)
    return row


def _decide(
    caller: Caller, folds: StateTracker, typed: str, rule: Callable[[Board, Change], Sequence[Event]]
) -> ChangeRow:
    settle_all(caller)
    board = folds.add(Board())
    folds.catch_up()
    change = open_change(caller, board, typed)
    rule(board, change)  # refuses at once what the wait for the worktree would not change
    with holding_worktree(caller, change):
        folds.decide(lambda: rule(board, open_change(caller, board, typed)), caller.by)
    row = change_row(caller.log, board, change)
    assert row
    return row


def consequences(fleet: OpenInstance, task: str, since: int) -> list[str]:
    """Say what the settling of a change has meant since a seq: what was kept of it, and what it holds up."""
    board = fold(fleet.log, Board())
    events = [record.event for record in scan(fleet.log, EventFilter(since, None, [BOARD]))]
    settled = {task, *(each.task for each in events if isinstance(each, ChangeAccepted) and each.along_with == task)}
    lines = [
        describe_kept(fleet.log, each) for each in events if isinstance(each, LeftoverWorkKept) and each.task in settled
    ]
    for name, other in board.changes.open.items():
        if task in (*other.built_on, *other.lost) and (hold := board.changes.hold_of(other)):
            lines.append(f"{name} is held: {hold}.")
    since_discard = dropwhile(lambda each: not (isinstance(each, ChangeDiscarded) and each.task == task), events)
    behind = takewhile(lambda each: isinstance(each, TaskParked), islice(since_discard, 1, None))
    parked = (each.task for each in behind if isinstance(each, TaskParked))
    return [*lines, *(f"{name} is parked. `fleetlog task release {name}` runs it without {task}." for name in parked)]


def revised_sentence(row: ChangeRow) -> str:
    return f"{row.task} goes back to {row.agent}, and then waits for review again."


def discarded_sentence(row: ChangeRow) -> str:
    return f"{row.task} is discarded. Its branch {row.branch} is kept."
