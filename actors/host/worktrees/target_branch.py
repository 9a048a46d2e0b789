"""The operator's branch that work is merged into. Their uncommitted changes are never touched."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import AS_FLEETLOG, delete_branch, git, git_entries, scratch_index, tip_of
from fleetlog.actors.host.worktrees.checkout import NOT_WORK
from fleetlog.events.errors import Refused

_NO_LOCKS = {"GIT_OPTIONAL_LOCKS": "0"}  # or `status` would write the operator's index
_MOST_FILES_NAMED = 5


class TargetBranch(Struct, frozen=True):
    """The branch that a workflow's work is merged into, with a side branch for work that it cannot take yet."""

    repository: Path
    target: str
    waiting: str  # a branch that exists only while the target cannot take what was merged

    def heads(self) -> list[str]:
        """Return the commits that new work must be merged with.

        There are two once the operator commits to the target while work is waiting.
        """
        if not (target_tip := tip_of(self.repository, self.target)):
            raise Refused(f"{self.repository} has no branch {self.target}. Make it again, with `git branch`.")
        if not (waiting := tip_of(self.repository, self.waiting)):
            return [target_tip]
        independent = git(self.repository, "merge-base", "--independent", waiting, target_tip).split()
        return [head for head in dict.fromkeys((waiting, target_tip)) if head in independent]

    def abandoned_base(self, commit: str) -> str | None:
        """Return where a commit forked from the target, if the operator has since rewritten that point away.

        A rebase, an amend or a reset can do so.
        """
        with suppress(Refused):  # the reflog shows no fork point
            fork = git(self.repository, "merge-base", "--fork-point", f"refs/heads/{self.target}", commit)
            return git(self.repository, "rev-list", "-1", fork, "--not", *self.heads()) or None
        return None

    def advance(self, commit: str) -> str:
        """Move the target to a commit, or else the waiting branch. Return the branch that has it."""
        try:
            self._fast_forward(commit)
        except Refused:
            git(self.repository, "update-ref", f"refs/heads/{self.waiting}", commit)
            return self.waiting
        return self.target

    def catch_up(self) -> None:
        """Move the target to the waiting work. Raises Refused, naming what is in the way, if it must go on waiting."""
        if not (waiting := tip_of(self.repository, self.waiting)):
            return
        try:
            self._fast_forward(waiting)
        except Refused as refusal:
            hint = f"The work is on {self.waiting}. Take it with `git merge {self.waiting}`."
            raise Refused(f"{str(refusal).rstrip('.')}. {hint}") from None

    def _fast_forward(self, commit: str) -> None:
        repository, ref = self.repository, f"refs/heads/{self.target}"
        if git(repository, "rev-list", "-1", commit, "--not", ref):
            if git(repository, "rev-list", "-1", ref, "--not", commit):
                raise Refused(f"{self.target} has newer commits")
            if checkout := git(repository, "for-each-ref", "--format=%(worktreepath)", ref):
                _update_checkout(Path(checkout), commit)
            else:
                git(repository, "branch", "--force", self.target, commit)
        if tip_of(repository, self.waiting):
            with suppress(Refused):  # the operator has it checked out
                delete_branch(repository, self.waiting)


def _update_checkout(checkout: Path, commit: str) -> None:
    """Fast-forward the operator's checkout to a commit, unless that would touch a file with uncommitted changes."""
    # git would refuse most of these by itself, but it brings back a file that was deleted.
    uncommitted = {
        entry[3:] for entry in git_entries(checkout, "status", "--no-renames", "--ignore-submodules", env=_NO_LOCKS)
    }
    if both := sorted(
        uncommitted.intersection(git_entries(checkout, "diff", "--name-only", "--no-renames", "HEAD", commit))
    ):
        raise Refused(f"Your uncommitted changes to {', '.join(both[:_MOST_FILES_NAMED])} are in the way")
    git(checkout, "merge", "--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", commit)


def snapshot_commit(checkout: Path, apart: Iterable[Path] = ()) -> str:
    """Commit the files as they are now, on no branch, and return that commit.

    Under the paths in `apart`, only files that git already tracks are included.
    """
    excluded = (f":(exclude,literal){path.relative_to(checkout)}" for path in apart if path.is_relative_to(checkout))
    with scratch_index(checkout) as env:
        git(checkout, "add", "--update", env=env)
        with suppress(Refused):  # as for a repository inside this one
            git(checkout, "add", "--all", "--ignore-errors", "--", ".", *NOT_WORK, *excluded, env=env)
        tree = git(checkout, "write-tree", env=env)
    if tree == git(checkout, "rev-parse", "HEAD^{tree}"):
        return git(checkout, "rev-parse", "HEAD")
    return git(checkout, *AS_FLEETLOG, "commit-tree", tree, "-p", "HEAD", "-m", "Uncommitted changes")
