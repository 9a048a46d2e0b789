"""Putting changes on top of a branch, and on top of each other."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fleetlog.actors.host.git import AS_FLEETLOG, git, git_bytes, git_entries, is_ancestor, nul_separated, scratch_index
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.events.changes import ChangeProposed
from fleetlog.events.errors import Refused
from fleetlog.events.text import first_few


class ChangeConflictError(Exception):
    """A change that does not merge, with the files that conflict."""

    def __init__(self, task: str, files: Sequence[str]) -> None:
        super().__init__(task)
        self.task = task
        self.files = first_few(files)


def bring_in(worktree: Worktree, base: str, onto: str, message: str) -> tuple[list[str], str]:
    """Merge a commit with a worktree's work since `base`. Return the conflicts, left unresolved, and the new base.

    If `base` has commits that `onto` lacks, the operator has dropped them or discarded their change. A plain merge
    would bring them back, so the work alone is transplanted.
    """
    checkout = worktree.checkout
    if is_ancestor(worktree.folder, base, "HEAD") and _has_work_beyond(worktree.folder, base, onto):
        conflicts = checkout.transplant(base, onto, message)
        return conflicts, checkout.graft(base, onto) if conflicts else onto
    return checkout.merge(onto, message), onto


def combine(scratch: Worktree, tip: str, proposals: Sequence[ChangeProposed], message: Callable[[str], str]) -> str:
    """Return a commit that has each proposal on top of `tip`, in order. Raises ChangeConflictError.

    The `scratch` worktree is made only if a merge needs it.
    """
    assert scratch.repository
    repository = scratch.repository
    if proposals and _stands_on(repository, tip, proposals):
        return proposals[-1].commit
    for proposal in proposals:
        if is_ancestor(repository, proposal.commit, tip):
            continue
        scratch.prepare({})
        scratch.checkout.reset(proposal.commit)
        conflicts, _ = bring_in(scratch, proposal.base, tip, message(proposal.task))
        if conflicts:
            raise ChangeConflictError(proposal.task, conflicts)
        if scratch.checkout.measure(tip).files:  # or else the operator has squashed it in already
            tip = scratch.checkout.head_commit
    return tip


def _stands_on(repository: Path, tip: str, proposals: Sequence[ChangeProposed]) -> bool:
    """Whether the last proposal's commit is the tip and the proposals, and nothing else."""
    parts = [tip]
    for proposal in proposals:
        if _has_work_beyond(repository, proposal.base, *parts):
            return False
        parts.append(proposal.commit)
    return all(is_ancestor(repository, part, parts[-1]) for part in parts)


def _has_work_beyond(folder: Path, commit: str, *others: str) -> bool:
    return bool(git(folder, "rev-list", "-1", "--no-merges", commit, "--not", *others, "--"))


def base_of_work(worktree: Worktree, begun_at: str, target: str) -> str:
    """Return the commit that a worktree's work counts from. Its agent may have merged the target in, or gone back."""
    folder = worktree.folder
    try:
        base = git(folder, "merge-base", "HEAD", begun_at)
    except Refused:
        raise Refused(f"The work shares no history with {target}. Put it on top of {begun_at[:10]}.") from None
    try:
        shared = git(folder, "merge-base", "HEAD", f"refs/heads/{target}")
    except Refused:  # the target is gone
        return base
    if is_ancestor(folder, shared, base):
        return base
    if not _has_work_beyond(folder, base, shared):
        return shared
    # It began on waiting changes, and has newer commits of the target too. Neither is its own work.
    both = _overlay(folder, base, shared)
    worktree.checkout.descend_from(both, f"Merge {target}")
    return both


def _overlay(folder: Path, upper: str, lower: str) -> str:
    """Return a merge commit that has the files of `lower`, but for those that `upper` has changed."""
    fork = git(folder, "merge-base", upper, lower)
    fields = git_entries(folder, "diff-tree", "-r", "--no-renames", fork, upper)
    changes = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
    entries = nul_separated(f"{details[1]} {details[3]}\t{path}" for details, path in changes)
    with scratch_index(folder) as env:
        git(folder, "read-tree", lower, env=env)
        git_bytes(folder, "update-index", "-z", "--index-info", env=env, stdin=entries)
        tree = git(folder, "write-tree", env=env)
    return git(folder, *AS_FLEETLOG, "commit-tree", tree, "-p", lower, "-p", upper, "-m", "Merge the waiting changes")
