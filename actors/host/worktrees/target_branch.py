"""The operator's branch that work is merged into. Their uncommitted changes are never touched."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import (
    AS_FLEETLOG,
    NO_LOCKS,
    SLOW_S,
    current_branch,
    current_commit,
    delete_branch,
    git,
    git_bytes,
    git_entries,
    is_ancestor,
    nul_separated,
    operation_in_progress,
    printable,
    scratch_index,
    tip_of,
)
from fleetlog.actors.host.worktrees.leftovers import NOT_WORK
from fleetlog.actors.host.worktrees.secret_files import is_secret_file, read_start
from fleetlog.events.errors import Refused
from fleetlog.events.text import first_few


class TargetBranch(Struct, frozen=True):
    """The branch that work is merged into. A workflow has a side branch too, for work that it cannot take yet."""

    repository: Path
    target: str
    waiting: str | None = None  # a branch that exists only while the target cannot take what was merged

    def heads(self) -> list[str]:
        """Return the commits that new work must be merged with.

        There are two once the operator commits to the target while work is waiting.
        """
        if not (target_tip := tip_of(self.repository, self.target)):
            raise Refused(f"{self.repository} has no branch {self.target}. Make it again, with `git branch`.")
        if not (waiting := self._waiting_tip()):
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
        """Move the target to a commit, or else the waiting branch. Return the branch that has it.

        With no waiting branch, it raises Refused and names what is in the way.
        """
        try:
            self._fast_forward(commit)
        except Refused:
            if not self.waiting:
                raise
            git(self.repository, "update-ref", f"refs/heads/{self.waiting}", commit)
            return self.waiting
        return self.target

    def catch_up(self) -> None:
        """Move the target to the waiting work. Raises Refused, naming what is in the way, if it must go on waiting."""
        if not (waiting := self._waiting_tip()):
            return
        try:
            self._fast_forward(waiting)
        except Refused as refusal:
            hint = f"The work is on {self.waiting}. Take it with `git merge {self.waiting}`."
            raise Refused(f"{str(refusal).rstrip('.')}. {hint}") from None

    def must_be_able_to_take(self, commit: str) -> Path | None:
        """Refuse if the operator's own work keeps the target from moving to a commit. Return its checkout, if any."""
        listed = git(self.repository, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{self.target}")
        checkout = Path(listed) if listed else None
        if unfinished := operation_in_progress(checkout or self.repository):
            raise Refused(_unfinished(checkout or self.repository, unfinished))
        if checkout and (in_the_way := _uncommitted_among_changed(checkout, commit)):
            named = printable(first_few(in_the_way))
            raise Refused(f"Your uncommitted changes to {named} are in the way. Commit, stash or move them")
        return checkout

    def _waiting_tip(self) -> str | None:
        return tip_of(self.repository, self.waiting) if self.waiting else None

    def _fast_forward(self, commit: str) -> None:
        repository, ref = self.repository, f"refs/heads/{self.target}"
        if not is_ancestor(repository, commit, ref):
            if not is_ancestor(repository, ref, commit):
                raise Refused(f"{self.target} has newer commits")
            if checkout := self.must_be_able_to_take(commit):
                options = ("--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
                git(checkout, "merge", *options, "--no-squash", commit, timeout_s=SLOW_S)
            else:
                git(repository, "branch", "--force", self.target, commit)
        if self.waiting and self._waiting_tip():
            with suppress(Refused):  # the operator has it checked out
                delete_branch(repository, self.waiting)


def checked_out_branch(checkout: Path) -> str:
    """Return the branch that work in a checkout is meant for. Raises Refused, with the way out, if it has none."""
    if not current_commit(checkout):
        raise Refused(f"{checkout} has no commit for a worktree to start from. Make a first one.")
    if branch := current_branch(checkout):
        return branch
    if unfinished := operation_in_progress(checkout):
        raise Refused(f"{_unfinished(checkout, unfinished)}.")
    raise Refused(
        f"{checkout} is on no branch (a detached HEAD), so work has nowhere to be merged."
        " Run `git switch BRANCH` or `git switch -c NAME` there."
    )


def _unfinished(checkout: Path, command: str) -> str:
    return f"A git {command} is in progress in {checkout}. End it with `git {command} --continue` or `--abort`"


def uncommitted_files(checkout: Path, untracked: str = "normal") -> list[str]:
    """Return the paths that differ from the last commit, or are new. `untracked` is as for `git status`."""
    options = ("--no-renames", "--ignore-submodules", f"--untracked-files={untracked}")
    return [entry[3:] for entry in git_entries(checkout, "status", *options, env=NO_LOCKS)]


def _uncommitted_among_changed(checkout: Path, commit: str) -> list[str]:
    # git would refuse most of these by itself, but it brings back a file that was deleted.
    changed = git_entries(checkout, "diff", "--name-only", "--no-renames", "HEAD", commit, "--")
    added = git_entries(checkout, "diff", "--name-only", "--no-renames", "--diff-filter=A", "HEAD", commit, "--")
    there_already = (name for name in added if (checkout / name).is_file())
    return sorted({*there_already, *set(changed).intersection(uncommitted_files(checkout, "no"))})


def snapshot_commit(checkout: Path, apart: Iterable[Path] = ()) -> str:
    """Commit the files as they are now, on no branch, and return that commit.

    New secret files are left out. Under the paths in `apart`, only files that git already tracks are included.
    """
    excluded = (f":(exclude,literal){path.relative_to(checkout)}" for path in apart if path.is_relative_to(checkout))
    with scratch_index(checkout) as env:
        git(checkout, "add", "--update", env=env)
        with suppress(Refused):  # as for a repository inside this one
            git(checkout, "add", "--all", "--ignore-errors", "--", ".", *NOT_WORK, *excluded, env=env)
        added = git_entries(checkout, "diff", "--cached", "--name-only", "--no-renames", "--diff-filter=A", env=env)
        secret = (name for name in added if is_secret_file(name, partial(read_start, checkout / name)))
        git_bytes(checkout, "update-index", "-z", "--force-remove", "--stdin", env=env, stdin=nul_separated(secret))
        tree = git(checkout, "write-tree", env=env)
    if tree == git(checkout, "rev-parse", "HEAD^{tree}"):
        return git(checkout, "rev-parse", "HEAD")
    return git(checkout, *AS_FLEETLOG, "commit-tree", tree, "-p", "HEAD", "-m", "Uncommitted changes")
