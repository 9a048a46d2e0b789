"""Turning a worktree's work into a proposed change, and clearing away the worktree of one that is settled."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.host.git import GitBusy
from fleetlog.actors.host.worktrees.checkout import diffstat
from fleetlog.actors.host.worktrees.merging import base_of_work
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.workspaces import discard_scratch_of, worktree_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.changes import ChangeClosed, ChangeDiscarded, ChangeProposed
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import EventLog, read_string
from fleetlog.events.rules.changes.review import still_due
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.tasks import TaskSpec
from fleetlog.events.text import excerpt


def commit_subject(log: EventLog, spec: TaskSpec) -> str:
    return excerpt(read_string(log, spec.title), 200).replace("\0", "")


def merge_message(log: EventLog, change: Change) -> str:
    return f"Merge {change.task}: {commit_subject(log, change.spec)}"


def commit_work(worktree: Worktree, change: Change, log: EventLog) -> tuple[str, str]:
    """Commit what lies in a change's worktree, and return the commit that its work counts from, and its last one."""
    subject = commit_subject(log, change.spec)
    if change.is_sent_back:
        subject = f"Revise: {subject}"
    checkout = worktree.checkout
    checkout.commit_all(f"{subject}\n\nTask: {change.task}", change.begun.base)
    return base_of_work(worktree, change.begun.base, change.begun.target), checkout.head_commit


def proposal(worktree: Worktree, change: Change, base: str, commit: str) -> ChangeProposed | None:
    """Return the event that puts work up for review, or None if it changes no file."""
    size = diffstat(worktree.folder, base, commit)
    return (
        ChangeProposed(task=change.task, branch=change.branch, base=base, commit=commit, size=size)
        if size.files
        else None
    )


def close(worktree: Worktree, change: Change, *, base: str, notify: bool = False) -> list[Event]:
    """Remove a change's worktree, and its branch if `base` has all of that. Return the events that say so."""
    project = Path(change.spec.project)
    inner = project.relative_to(change.begun.repository) if project.is_relative_to(change.begun.repository) else Path()
    worktree = replace(worktree, base=base)
    declared = [str(inner / file) for file in change.spec.files]
    with suppress(Refused):  # the repository is gone
        discard_scratch_of(worktree)
    worktree.remove(declared, commits=change.stage != "accepted", keeps_branch=change.stage == "discarded")
    kept = worktree.what_was_kept(change.task, notify=notify and change.spec.notify_on != "never")
    return [ChangeClosed(task=change.task, branch=change.branch), *kept]


def unsettled(board: Board) -> list[Change]:
    """Return the changes whose task has ended without proposing them, and those whose worktree is still to go."""
    return [
        *(each for each in board.changes.open.values() if each.stage == "finished"),
        *board.changes.leaving.values(),
    ]


def settle(instance: Instance, log: EventLog, change: Change, append: Callable[[Sequence[Event]], object]) -> None:
    """Propose or close one such change. Raises Refused, as it does while a run or a review has the worktree."""
    worktree = worktree_of(instance, change)
    with worktree.occupied(lambda: True):
        if change.stage == "finished":
            append(_finish(worktree, change, log))
        elif change.stage in ("accepted", "discarded"):
            append(close(worktree, change, base=change.accepted.commit if change.accepted else change.begun.base))


def _finish(worktree: Worktree, change: Change, log: EventLog) -> list[Event]:
    try:
        worktree.prepare({})
        worktree.shared_refs.put_back()
        worktree.move_repositories_to_trash()
        base, commit = commit_work(worktree, change, log)
    except GitBusy:
        raise
    except Refused:  # no diff can be made of it, so it is kept on its branch or in the trash
        return [ChangeDiscarded(task=change.task, branch=change.branch)]
    if not (proposed := proposal(worktree, change, base, commit)):
        return close(worktree, change, base=base, notify=True)
    earlier = change.proposed
    return [earlier if earlier and earlier.commit == commit else proposed, *worktree.what_was_kept(change.task)]


def settle_all(caller: Caller) -> None:
    """Settle what can be settled now. A running fleet's heartbeat does the same, and tries again what fails here."""
    if caller.is_past or caller.principal.agent:
        return
    folds = StateTracker(caller.log)
    board = folds.add(Board())
    for change in unsettled(board):
        with suppress(Refused, OSError):
            settle(
                caller.instance,
                caller.log,
                change,
                lambda events: folds.decide(lambda: still_due(board, events), caller.by),
            )
