"""A worktree and a branch for each issue or task, so that two runs never commit each other's files."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import AS_FLEETLOG, delete_branch, git, tip_of
from fleetlog.actors.host.locks import locked
from fleetlog.events.errors import Refused


class Worktree(Struct, frozen=True):
    """The folder in which one issue or task is worked on: a git worktree with a branch of its own."""

    folder: Path
    branch: str
    repository: Path | None = None  # None for work that is in no repository
    url: str | None = None  # where the repository is Fleetlog's own clone
    base: str = "HEAD"

    def prepare(self, env: Mapping[str, str]) -> None:
        """Fetch, and create the worktree if it is missing. What an earlier attempt left stays as it is."""
        if not self.repository:
            self.folder.mkdir(parents=True, exist_ok=True)
            return
        with self.lock() as repository:
            # git writes the index last, so a worktree without one was cut off as it was made.
            with suppress(Refused, OSError):
                if (self.folder / ".git").exists() and (self.folder / self._git_path("index")).exists():
                    with suppress(Refused):
                        self._fetch(env)
                    return
            self._fetch(env)
            if (self.folder / ".git").exists():
                with suppress(Refused):
                    git(repository, "worktree", "remove", "--force", "--force", str(self.folder))
            self._prune(repository)
            start = (self.branch,) if self.tip() else ("--no-track", "-b", self.branch, self.base)
            git(repository, "worktree", "add", "--quiet", str(self.folder), *start)

    def _prune(self, repository: Path) -> None:
        """Remove git's record of this worktree, if its folder is gone.

        `git worktree prune` would forget the operator's worktrees too, such as one on a disk that is not mounted.
        """
        for entry in (repository / git(repository, "rev-parse", "--git-path", "worktrees")).glob("*"):
            with suppress(OSError):
                link = (entry / os.fsdecode((entry / "gitdir").read_bytes().strip())).resolve()
                # Matching by branch finds the entry even after the instance has moved.
                has_branch = os.fsdecode((entry / "HEAD").read_bytes()) == f"ref: refs/heads/{self.branch}\n"
                if (has_branch or link.parent == self.folder.resolve()) and not link.exists():
                    shutil.rmtree(entry)

    def _git_path(self, name: str) -> str:
        return git(self.folder, "rev-parse", "--git-path", name)

    def default_branch(self) -> str:
        assert self.repository
        return git(self.repository, "symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")

    def tip(self) -> str | None:
        return tip_of(self.repository, self.branch) if self.repository else None

    def fetch(self, env: Mapping[str, str]) -> None:
        with self.lock():
            self._fetch(env)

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

    def remove(self) -> None:
        """Remove the worktree without losing work.

        Uncommitted changes are committed first, and the branch stays unless its commits are elsewhere too.
        """
        if not self.repository:
            with suppress(OSError):
                self.folder.rmdir()
            return
        if not (self.folder / ".git").exists():
            return
        if nested := next(self.folder.glob("*/**/.git"), None):
            raise Refused(f"{nested.parent} is a repository of its own, so the worktree stays. Remove it by hand.")
        with self.lock() as repository:
            if git(self.folder, "status", "--porcelain"):
                git(self.folder, "add", "--all")
                git(self.folder, *AS_FLEETLOG, "commit", "--quiet", "--message", "Keep what was left in the worktree")
            if stray := git(self.folder, "rev-list", "-1", "HEAD", "--not", "--branches", "--remotes"):
                git(repository, "branch", "--force", f"{self.branch}-{stray[:8]}", stray)
            shutil.rmtree(self.folder)
            self._prune(repository)
            if self.tip() and not self.has_commits_beyond(self.base, "--remotes"):
                delete_branch(repository, self.branch)

    def _origin(self) -> str | None:
        with suppress(Refused):
            if self.repository:
                return git(self.repository, "config", "--file", "config", "remote.origin.url")
        return None

    def _fetch(self, env: Mapping[str, str]) -> None:
        if not self.url or not self.repository:
            return
        self.repository.mkdir(parents=True, exist_ok=True)
        if self._origin() != self.url:
            git(self.repository, "init", "--quiet", "--bare")
            git(self.repository, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
            git(self.repository, "config", "remote.origin.url", self.url)
        git(self.repository, "fetch", "--quiet", "origin", env=env)
        if self.base == "origin/HEAD":
            git(self.repository, "remote", "set-head", "origin", "--auto", env=env)

    def discard(self, *, keeps_branch: bool = False) -> None:
        """Delete the worktree with its uncommitted changes, and its branch unless `keeps_branch`."""
        with self.lock() as repository:
            shutil.rmtree(self.folder, ignore_errors=True)
            self._prune(repository)
            if self.tip() and not keeps_branch:
                delete_branch(repository, self.branch)

    @contextmanager
    def lock(self) -> Iterator[Path]:
        """Hold the lock on worktree changes, and yield the repository.

        A git command fails on a worktree that another command is still making.
        """
        assert self.repository
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.folder.parent / ".lock"):
            yield self.repository
