"""A task's worktree once its agent is done: committing what is left, merging, and measuring."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fleetlog.actors.host.git import AS_FLEETLOG, git, git_entries
from fleetlog.events.errors import Refused
from fleetlog.events.workflows import BranchScore

# What running a project leaves behind, even where no .gitignore says so. An agent can still commit these itself.
_BYPRODUCTS = ("__pycache__/**", ".*_cache/**", "node_modules/**", ".venv/**", ".fleetlog/**", ".env", ".env*.local")
NOT_WORK = tuple(f":(exclude,glob)**/{pattern}" for pattern in _BYPRODUCTS)


class TaskCheckout:
    """The git operations on one task's worktree, which an agent may have left in any state."""

    def __init__(self, repository: Path, folder: Path, branch: str) -> None:
        self._repository = repository
        self._folder = folder
        self._branch = branch

    @cached_property
    def _env(self) -> dict[str, str]:
        """Point git at the repository's own config, whatever the worktree has been made to point to."""
        return {"GIT_COMMON_DIR": git(self._repository, "rev-parse", "--path-format=absolute", "--git-common-dir")}

    def _git(self, *arguments: str) -> str:
        return git(self._folder, *AS_FLEETLOG, *arguments, env=self._env)

    def _git_entries(self, *arguments: str) -> list[str]:
        return git_entries(self._folder, *arguments, env=self._env)

    @property
    def head_commit(self) -> str:
        return self._git("rev-parse", "HEAD")

    def unlock(self) -> None:
        """Remove the lock files that a crash left. The processes that held them are gone."""
        for name in ("index.lock", "HEAD.lock", f"refs/heads/{self._branch}.lock"):
            (self._folder / self._git("rev-parse", "--git-path", name)).unlink(missing_ok=True)

    def commits_beyond(self, *others: str) -> int:
        """Count the commits of HEAD that none of `others` has."""
        return int(self._git("rev-list", "--count", "HEAD", "--not", *others))

    def commit_all(self, message: str) -> None:
        """Commit all work on the task's branch, even if the agent left that branch. This also concludes a merge."""
        self._must_hold_no_repository()
        if marked := self._files_with_conflict_markers():
            raise Refused(f"{', '.join(marked)} still has conflict markers. Resolve each, and remove them.")
        self._git("update-ref", f"refs/heads/{self._branch}", "HEAD")
        self._git("symbolic-ref", "HEAD", f"refs/heads/{self._branch}")
        self._git("add", "--update")
        self._git("add", "--all", "--", ".", *NOT_WORK)
        if self._is_merging() or self._git_entries("diff", "--cached", "--name-only"):
            self._git("commit", "--quiet", "--no-verify", f"--message={message}")

    def merge(self, other: str, message: str) -> list[str]:
        """Merge `other` in, and return the files that conflict, which are left unresolved.

        The target branch, `other`, stays the first parent.
        """
        before = self.head_commit
        conflicts = self._merge(other)
        if not conflicts and self.head_commit not in (before, other):
            self._recommit(message, other, before)
        return conflicts

    def transplant(self, base: str, other: str, message: str) -> list[str]:
        """Merge like `merge`, but keep only the changes since `base`, as one commit."""
        # With a fixed date it is the same commit each time, so a conflict that was resolved stays so.
        dated = self._env | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")
        graft = git(self._folder, *AS_FLEETLOG, "commit-tree", f"{other}^{{tree}}", "-p", base, "-m", other, env=dated)
        if not (conflicts := self._merge(graft)):
            self._recommit(message, other)
        return conflicts

    def _merge(self, other: str) -> list[str]:
        try:
            self._git("merge", "--quiet", "--ff", "--no-edit", "--no-verify", "--no-autostash", other)
        except Refused:
            if conflicts := self._git_entries("diff", "--name-only", "--diff-filter=U"):
                return conflicts
            raise
        return []

    def _recommit(self, message: str, *parents: str) -> None:
        """Replace HEAD by a commit with the same tree and these parents."""
        options = (word for parent in parents for word in ("-p", parent))
        self._git("reset", "--soft", self._git("commit-tree", "HEAD^{tree}", *options, "-m", message))

    def reset(self, commit: str = "HEAD") -> None:
        """Reset the worktree to a commit, and remove untracked files. Ignored ones stay, since tests may need them."""
        self._git("reset", "--quiet", "--hard", commit)
        self._git("clean", "--quiet", "-ffd", "--exclude=node_modules", "--exclude=.venv")

    def measure(self, base: str) -> BranchScore:
        """Count the commits, lines and files that changed since `base`."""
        entries = self._git_entries("diff", "--numstat", "--no-renames", "--no-ext-diff", "--no-textconv", base, "HEAD")
        counts = [[int(each) if each.isdecimal() else 0 for each in entry.split("\t")[:2]] for entry in entries]
        added, removed = (sum(pair[side] for pair in counts) for side in (0, 1))
        return BranchScore(commits=self.commits_beyond(base), added=added, removed=removed, files=len(entries))

    def _is_merging(self) -> bool:
        return (self._folder / self._git("rev-parse", "--git-path", "MERGE_HEAD")).exists()

    def _files_with_conflict_markers(self) -> list[str]:
        with suppress(Refused):  # `git grep` fails when nothing matches
            if self._is_merging():
                marked = self._git_entries("grep", "-l", "-I", "-E", "^(<{7}|>{7}) ")
                return sorted(set(marked) & set(self._git_entries("diff", "--name-only", "--no-renames", "HEAD")))
        return []

    def _must_hold_no_repository(self) -> None:
        """Refuse a nested repository: git would run in it, under a config that the agent wrote."""
        staged = self._git_entries("ls-files", "--stage")
        gitlinks = [entry.partition("\t")[2] for entry in staged if entry.startswith("160000")]
        untracked = self._git_entries("ls-files", "--others", "--exclude-standard", "--", ".", *NOT_WORK)
        if nested := next(
            (each for each in (*gitlinks, *untracked) if os.path.lexists(self._folder / each / ".git")), None
        ):
            raise Refused(f"{nested} is a repository of its own, which cannot be merged. Remove its .git.")
