"""A worktree and a branch for each issue or task, so that two runs never commit each other's files."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import (
    AS_FLEETLOG,
    SLOW_S,
    current_branch,
    delete_branch,
    git,
    printable,
    tip_of,
)
from fleetlog.actors.host.locks import locked, locked_unless
from fleetlog.actors.host.worktrees import submodules
from fleetlog.actors.host.worktrees.checkout import TaskCheckout
from fleetlog.actors.host.worktrees.clone import update_clone
from fleetlog.actors.host.worktrees.copies import copy_listed_files
from fleetlog.actors.host.worktrees.leftovers import WorktreeLeftovers, delete_folder, move_into
from fleetlog.actors.host.worktrees.registration import WorktreeRegistration
from fleetlog.actors.host.worktrees.shared_refs import SharedRefs
from fleetlog.actors.host.worktrees.trash import files_in_trash, trash_uncommitted
from fleetlog.events.changes import LeftoverWorkKept
from fleetlog.events.errors import Refused
from fleetlog.events.text import Text, first_few


class WorktreeImpossible(Refused):
    """A refusal to make a worktree, which another try would meet again until the operator has acted."""


class Worktree(Struct, frozen=True):
    """The folder in which one issue or task is worked on: a git worktree with a branch of its own."""

    folder: Path
    branch: str
    trash: Path  # gets the files that no commit has
    repository: Path | None = None  # None for work that is in no repository
    url: str | None = None  # where the repository is Fleetlog's own clone
    base: str = "HEAD"

    @property
    def checkout(self) -> TaskCheckout:
        assert self.repository
        return TaskCheckout(self.repository, self.folder, self.branch, self.trash)

    @property
    def leftovers(self) -> WorktreeLeftovers:
        return WorktreeLeftovers(self.folder, self.trash)

    @property
    def shared_refs(self) -> SharedRefs:
        return SharedRefs(self.folder, self.leftovers)

    @property
    def _registration(self) -> WorktreeRegistration:
        assert self.repository
        return WorktreeRegistration(self.repository, self.folder, self.branch, self.trash, self.leftovers)

    def prepare(self, env: Mapping[str, str]) -> bool:
        """Fetch, and create the worktree if it is missing. Return whether its branch is new too.

        What an earlier attempt left stays as it is.
        """
        if not self.repository:
            self.folder.mkdir(parents=True, exist_ok=True)
            return False
        with self.lock() as repository:
            if self._registration.is_whole():
                with suppress(Refused):
                    self._fetch(env)
                self.checkout.unlock()
                return False
            self._must_not_be_a_copy()
            self._fetch(env)
            self._registration.clear()
            is_new = not self.tip()
            start = ("--no-track", "-b", self.branch, self.base) if is_new else (self.branch,)
            # The second step is apart, so that a worktree which was cut off can be told by its missing index.
            git(repository, *AS_FLEETLOG, "worktree", "add", "--quiet", "--no-checkout", str(self.folder), *start)
        try:
            git(
                self.folder, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD", env=env, timeout_s=SLOW_S
            )
        except Refused as refusal:
            with self.lock():
                self._registration.clear()
                self._delete_branch_unless_needed()
            if "filter" not in str(refusal):
                raise
            raise WorktreeImpossible(_filter_problem(repository, str(refusal))) from None
        with self.leftovers.editing_record():
            pass  # from here on the folder may hold an agent's work
        return is_new

    def _must_not_be_a_copy(self) -> None:
        """Refuse a worktree that was copied with its instance. Git gives its branch to the original alone."""
        if original := self._registration.copied_from():
            raise WorktreeImpossible(
                f"Its work began before this instance was copied, and goes on in {original}. Finish it there, or"
                " delete that folder and release the task here."
            )

    def fill(self, env: Mapping[str, str], copied: Sequence[str], closed: Sequence[Path]) -> list[str]:
        """Check the submodules out, and copy the listed files in, once. Return a sentence on each thing that is not."""
        if not self.repository or self.leftovers.record().is_filled:
            return []
        notes = self.update_submodules(env)
        paths: list[str] = []
        if copied:
            with self.leftovers.installing():
                paths, passed_over = copy_listed_files(self.repository, self.folder, copied, closed)
            notes += passed_over
        with self.leftovers.editing_record() as record:
            record.copied += paths
            record.is_filled = True
        return notes

    def update_submodules(self, env: Mapping[str, str]) -> list[str]:
        """Bring the submodules to the commits that the worktree records. Return a sentence on each that cannot be."""
        assert self.repository
        if not (self.folder / ".gitmodules").is_file():
            return []
        trusted = ""
        with suppress(Refused):
            trusted = git(self.repository, "rev-parse", "--verify", self.base if self.url else "HEAD")
        return submodules.check_out_submodules(self.folder, self.repository, env, trusted=trusted)

    def default_branch(self) -> str:
        assert self.repository
        return git(self.repository, "symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")

    def tip(self) -> str | None:
        return tip_of(self.repository, self.branch) if self.repository else None

    def fetch(self, env: Mapping[str, str], *refs: str) -> None:
        """Fetch the remote's branches, and the commits of any other `refs` that it still has."""
        with self.lock() as repository:
            self._fetch(env)
            for ref in refs:
                with suppress(Refused):
                    git(repository, "fetch", "--quiet", "origin", ref, env=env)

    def fast_forward(self, env: Mapping[str, str]) -> None:
        """Take the commits that the remote has added to the branch, unless that needs a merge or touches an edit."""
        with self.lock(), suppress(Refused):
            self._fetch(env)
            if self._registration.is_whole() and current_branch(self.folder) == self.branch:
                options = ("--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash")
                git(self.folder, "merge", *options, f"refs/remotes/origin/{self.branch}", env=env)

    def has_commits_beyond(self, *others: str) -> bool:
        """Whether the branch has a commit that none of `others` has."""
        if not self.repository or not (tip := self.tip()):
            return False
        return bool(git(self.repository, "rev-list", "-1", "--ignore-missing", tip, "--not", *others))

    def has_work_off_branch(self) -> bool:
        """Whether the worktree holds changes or commits that a push of the branch would leave behind."""
        if not (self.folder / ".git").exists():
            return False
        commits = git(self.folder, "rev-list", "-1", "HEAD", "--not", self.base, f"refs/heads/{self.branch}")
        return bool(commits or git(self.folder, "status", "--porcelain", "--ignore-submodules=dirty"))

    def push(self, env: Mapping[str, str]) -> None:
        with self.lock() as repository:
            git(repository, "push", "--quiet", "origin", f"refs/heads/{self.branch}:refs/heads/{self.branch}", env=env)

    def remove(self, declared: Collection[str] = (), *, commits: bool = True, keeps_branch: bool = False) -> None:
        """Remove the worktree without losing anything. A crash at any point leaves this safe to call again.

        Uncommitted work is committed, or goes to the trash unless `commits`. So do ignored files, but for caches and
        what set-up made. The branch stays if `keeps_branch`, or if no other has its commits.
        """
        if not self.repository:
            with suppress(OSError):
                self.folder.rmdir()
            return
        if not any((self.repository / name).exists() for name in (".git", "HEAD")):  # it is gone, or was never cloned
            if self.folder.exists():
                move_into(self.trash, "worktree", self.folder)
            return
        with self.lock():
            if self._registration.is_whole():
                self._save(declared, commits)
            self._registration.clear()
            if not keeps_branch:
                self._delete_branch_unless_needed()
        self._in_use_lock.unlink(missing_ok=True)

    def _save(self, declared: Collection[str], commits: bool) -> None:
        checkout = self.checkout
        checkout.unlock()
        self.shared_refs.put_back()
        self.move_repositories_to_trash()
        base = self._base_commit()
        checkout.return_to_branch(base)
        if commits:
            with suppress(Refused):  # then its files go to the trash
                checkout.commit_all("Keep what was left in the worktree", base)
        assert self.repository
        trash_uncommitted(self.folder, self.repository, self.trash, declared)

    def move_repositories_to_trash(self) -> None:
        """Move out the repositories that an agent made in the worktree, which no commit could hold."""
        for path in self.checkout.foreign_repositories():
            move_into(self.trash, path, self.folder / path)

    def _base_commit(self) -> str:
        assert self.repository
        with suppress(Refused):
            return git(self.repository, "rev-parse", "--verify", f"{self.base}^{{commit}}")
        return self.tip() or self.checkout.head_commit

    def _delete_branch_unless_needed(self) -> None:
        assert self.repository
        others = (self.base, "--remotes", "--exclude=fleetlog/*", "--branches")
        if self.tip() and not self.has_commits_beyond(*others):
            with suppress(Refused):  # the operator has it checked out
                delete_branch(self.repository, self.branch)

    def what_was_kept(self, task: str, *, notify: bool = False) -> list[LeftoverWorkKept]:
        """Return the event that says what this worktree left in the trash and on its rescue branch, if anything."""
        if not self.repository:
            return []
        files = [printable(str(file.relative_to(self.trash))) for file in files_in_trash(self.trash)]
        rescued = self.checkout.rescue_branch
        kept = LeftoverWorkKept(
            task=task,
            repository=printable(str(self.repository)),
            trash=printable(str(self.trash)) if files else None,
            files=Text.of(first_few(files, 20, "\n")) if files else None,
            branch=rescued if tip_of(self.repository, rescued) else None,
            notify=notify,
        )
        return [kept] if kept.trash or kept.branch else []

    def _fetch(self, env: Mapping[str, str]) -> None:
        if self.url and self.repository:
            update_clone(self.repository, self.url, env, reads_default_branch=self.base == "origin/HEAD")

    def discard(self) -> None:
        """Delete a worktree in which only Fleetlog has worked, with its branch and its trash."""
        with self.lock() as repository:
            self._registration.delete()
            delete_folder(self.trash)
            if self.tip():
                delete_branch(repository, self.branch)

    def occupied(self, is_cancelled: Callable[[], bool]) -> AbstractContextManager[None]:
        """Hold the lock that a run, a review or a clean-up has for as long as it uses the worktree."""
        return locked_unless(self._in_use_lock, is_cancelled)

    @property
    def _in_use_lock(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.lock")

    def merge_lock(self, is_cancelled: Callable[[], bool] = lambda: False) -> AbstractContextManager[None]:
        """Hold the lock that lets one merge into the repository go on at a time."""
        assert self.repository
        return locked_unless(self.folder.with_name(f".merge-{self.repository.stat().st_ino}"), is_cancelled)

    @contextmanager
    def lock(self) -> Iterator[Path]:
        """Hold the lock on worktree changes, and yield the repository.

        A git command fails on a worktree that another command is still making.
        """
        assert self.repository
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.folder.parent / ".lock"):
            yield self.repository


def _filter_problem(repository: Path, complaint: str) -> str:
    if "git-crypt" in complaint:
        return f"{repository} uses git-crypt, whose key no worktree has. Use `fleetlog task update ID --in-place`."
    return f"A git filter of {repository} fails in a new worktree. Correct it. {complaint}"
