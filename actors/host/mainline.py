"""The operator's branch, as work is merged into it. Their uncommitted changes are never touched."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.checkout import NOT_WORK
from fleetlog.actors.host.git import AS_FLEETLOG, delete_branch, git, listed, scratch_index, tip_of
from fleetlog.events.errors import Refused

_NO_LOCKS = {"GIT_OPTIONAL_LOCKS": "0"}  # or `status` would write the operator's index
_NAMED = 5


class TargetBranch(Struct, frozen=True):
    repository: Path
    target: str
    waiting: str  # a branch that exists only while the target cannot take what was merged

    def heads(self) -> list[str]:
        """All that new work must be merged with. There are two once the operator commits beside waiting work."""
        if not (own := tip_of(self.repository, self.target)):
            raise Refused(f"{self.repository} has no branch {self.target}. Make it again, with `git branch`.")
        if not (waiting := tip_of(self.repository, self.waiting)):
            return [own]
        independent = git(self.repository, "merge-base", "--independent", waiting, own).split()
        return [head for head in dict.fromkeys((waiting, own)) if head in independent]

    def abandoned_base(self, commit: str) -> str | None:
        """Where a commit forked from the target, if the operator has since rebased, amended or reset that away."""
        with suppress(Refused):  # git's reflog does not tell
            fork = git(self.repository, "merge-base", "--fork-point", f"refs/heads/{self.target}", commit)
            return git(self.repository, "rev-list", "-1", fork, "--not", *self.heads()) or None
        return None

    def advance(self, commit: str) -> str:
        """Returns the branch that has the commit."""
        try:
            self._fast_forward(commit)
        except Refused:
            git(self.repository, "update-ref", f"refs/heads/{self.waiting}", commit)
            return self.waiting
        return self.target

    def catch_up(self) -> None:
        """Raises Refused, with what is in the way, if work goes on waiting."""
        if not (waiting := tip_of(self.repository, self.waiting)):
            return
        try:
            self._fast_forward(waiting)
        except Refused as refusal:
            way_out = f"The work is on {self.waiting}. Take it with `git merge {self.waiting}`."
            raise Refused(f"{str(refusal).rstrip('.')}. {way_out}") from None

    def _fast_forward(self, commit: str) -> None:
        repository, ref = self.repository, f"refs/heads/{self.target}"
        if git(repository, "rev-list", "-1", commit, "--not", ref):
            if git(repository, "rev-list", "-1", ref, "--not", commit):
                raise Refused(f"{self.target} has newer commits")
            if checkout := git(repository, "for-each-ref", "--format=%(worktreepath)", ref):
                _update(Path(checkout), commit)
            else:
                git(repository, "branch", "--force", self.target, commit)
        if tip_of(repository, self.waiting):
            with suppress(Refused):  # the operator has it checked out
                delete_branch(repository, self.waiting)


def _update(checkout: Path, commit: str) -> None:
    # git would refuse most of these by itself, but it brings back a file that was deleted.
    own = {entry[3:] for entry in listed(checkout, "status", "--no-renames", "--ignore-submodules", env=_NO_LOCKS)}
    if both := sorted(own.intersection(listed(checkout, "diff", "--name-only", "--no-renames", "HEAD", commit))):
        raise Refused(f"Your uncommitted changes to {', '.join(both[:_NAMED])} are in the way")
    git(checkout, "merge", "--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", commit)


def snapshot(checkout: Path, apart: Iterable[Path] = ()) -> str:
    """A commit of the files as they are now, on no branch. Of those `apart`, it has only what git tracks."""
    unseen = (f":(exclude,literal){path.relative_to(checkout)}" for path in apart if path.is_relative_to(checkout))
    with scratch_index(checkout) as env:
        git(checkout, "add", "--update", env=env)
        with suppress(Refused):  # as for a repository inside this one
            git(checkout, "add", "--all", "--ignore-errors", "--", ".", *NOT_WORK, *unseen, env=env)
        tree = git(checkout, "write-tree", env=env)
    if tree == git(checkout, "rev-parse", "HEAD^{tree}"):
        return git(checkout, "rev-parse", "HEAD")
    return git(checkout, *AS_FLEETLOG, "commit-tree", tree, "-p", "HEAD", "-m", "Uncommitted changes")
