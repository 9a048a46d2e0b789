"""A task's worktree once its agent is done: committing what is left, merging, and measuring."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from fleetlog.actors.host.git import (
    AS_FLEETLOG,
    LITERAL_PATHS,
    SLOW_S,
    git,
    git_bytes,
    git_entries,
    is_ancestor,
    nul_separated,
    operation_in_progress,
    printable,
    tip_of,
)
from fleetlog.actors.host.sandbox.path_policy import is_direct
from fleetlog.actors.host.worktrees import submodules
from fleetlog.actors.host.worktrees.conflicts import unresolved_conflicts
from fleetlog.actors.host.worktrees.history import gitlinks_in, tracked_secrets
from fleetlog.actors.host.worktrees.leftovers import NOT_WORK, WorktreeLeftovers, reveal_edits
from fleetlog.actors.host.worktrees.rescue import CommitRescue, rescue_branch_of
from fleetlog.actors.host.worktrees.secret_files import is_secret_file, read_start
from fleetlog.events.changes import Diffstat
from fleetlog.events.errors import Refused

# With a fixed date a commit is the same each time, so a conflict that was resolved against it stays so.
_FIXED_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")


class TaskCheckout:
    """The git operations on one task's worktree, which an agent may have left in any state."""

    def __init__(self, repository: Path, folder: Path, branch: str, trash: Path, *, is_linked: bool = True) -> None:
        self._repository = repository
        self._folder = folder
        self._branch = branch
        self._trash = trash
        self._is_linked = is_linked  # or else it is a submodule's clone, with a config of its own
        self._leftovers = WorktreeLeftovers(folder, trash)
        self.rescue_branch = rescue_branch_of(branch)

    @cached_property
    def _env(self) -> dict[str, str]:
        """Point git at the repository's own config, whatever the worktree has been made to point to."""
        if not self._is_linked:
            return {}
        return {"GIT_COMMON_DIR": git(self._repository, "rev-parse", "--path-format=absolute", "--git-common-dir")}

    def _git(self, *arguments: str) -> str:
        return git(self._folder, *AS_FLEETLOG, *arguments, env=self._env, timeout_s=SLOW_S)

    def _git_entries(self, *arguments: str) -> list[str]:
        return git_entries(self._folder, *arguments, env=self._env)

    @property
    def head_commit(self) -> str:
        return self._git("rev-parse", "HEAD")

    @property
    def is_merging(self) -> bool:
        return (self._folder / self._git("rev-parse", "--git-path", "MERGE_HEAD")).exists()

    def is_untouched(self, base: str) -> bool:
        """Whether nothing has been done in the worktree since it was checked out at `base`."""
        with suppress(Refused):
            is_at_base = self.head_commit == base == tip_of(self._repository, self._branch)
            return is_at_base and self.is_clean and not self._leftovers.has_own_files()
        return False

    @property
    def is_clean(self) -> bool:
        """Whether every tracked file is as the last commit has it."""
        return not (self.is_merging or self.edited_files())

    def edited_files(self) -> list[str]:
        """Return the tracked files that differ from the last commit."""
        # Left to itself, git would look into a repository that the agent made, and obey that one's config.
        options = ("--untracked-files=no", "--ignore-submodules=dirty", "--no-renames")
        inner = (f"{path}/{file}" for path, each in self._submodules() for file in each.edited_files())
        return [*(entry[3:] for entry in self._git_entries("status", *options)), *inner]

    def _submodules(self) -> Iterator[tuple[str, "TaskCheckout"]]:
        for path in submodules.own_submodules(self._folder):
            places = self._repository / path, self._folder / path
            yield path, TaskCheckout(*places, self._branch, self._trash / path, is_linked=False)

    def unlock(self) -> None:
        """Remove the lock files that a crash left. The processes that held them are gone."""
        refs = (f"refs/heads/{name}.lock" for name in (self._branch, self.rescue_branch))
        options = (
            word for name in ("index.lock", "HEAD.lock", "ORIG_HEAD.lock", *refs) for word in ("--git-path", name)
        )
        for path in self._git("rev-parse", *options).split("\n"):
            (self._folder / path).unlink(missing_ok=True)

    def commits_beyond(self, *others: str) -> int:
        """Count the commits of HEAD that none of `others` has."""
        return int(self._git("rev-list", "--count", "HEAD", "--not", *others))

    def must_be_finished(self) -> None:
        """Refuse work that cannot be committed as it is. The message is for the agent."""
        if nested := self.foreign_repositories():
            raise Refused(
                f"{printable(nested[0])} is a repository of its own, which cannot be merged. Remove its .git."
            )
        if (unfinished := operation_in_progress(self._folder)) in ("rebase", "am"):
            raise Refused(f"A git {unfinished} is unfinished. End it with `git {unfinished} --continue` or `--abort`.")
        if unresolved := " ".join(unresolved_conflicts(self._folder, is_merging=self.is_merging)):
            raise Refused(unresolved)

    def commit_all(self, message: str, base: str) -> None:
        """Commit all work on the task's branch, even if the agent left that branch. This also concludes a merge.

        New secret files are left out, even from the agent's own commits since `base`. They go to the trash.
        """
        self.return_to_branch(base)
        for _, inner in self._submodules():
            inner._commit_as_submodule(message)
        reveal_edits(self._folder)
        self._git("add", "--update")
        new = self._new_files()
        installed = self._leftovers.installed_among(new)
        work = (path for path in new if path not in installed and not self._is_secret(path, base))
        self._git_reading(nul_separated(work), "update-index", "--add", "--replace", "-z", "--stdin")
        self._untrack(self._staged_secrets(base))
        if self.is_merging or self._git_entries("diff", "--cached", "--name-only", "--ignore-submodules=dirty"):
            self._git_reading(message.encode(), "commit", "--quiet", "--no-verify", "--cleanup=whitespace", "--file=-")
        self._trash_new_files()

    def _staged_secrets(self, base: str) -> list[str]:
        """Return the files, new since `base`, that the next commit would be the first to hold a secret in."""
        staged = ("diff", "--cached", "--name-only", "--no-renames")
        paths = set(self._git_entries(*staged, "--diff-filter=A", base, "--"))
        for parent in ("HEAD", "MERGE_HEAD") if self.is_merging else ("HEAD",):
            paths &= set(self._git_entries(*staged, parent, "--"))
        secret = [path for path in sorted(paths) if self._is_secret(path, base)]
        had_one = tracked_secrets(self._folder, "HEAD").values() if secret else ()
        return [path for path in secret if path not in had_one]

    def _git_reading(self, stdin: bytes, *arguments: str) -> None:
        env = self._env | LITERAL_PATHS
        git_bytes(self._folder, *AS_FLEETLOG, *arguments, env=env, stdin=stdin, timeout_s=SLOW_S)

    def _is_secret(self, path: str, base: str) -> bool:
        """Whether a new file holds secrets that the base does not have under another name."""
        file = self._folder / path
        if path in self._copied or not is_secret_file(path, partial(read_start, file)):
            return path in self._copied
        is_plain = file.is_file() and not file.is_symlink()
        return not (is_plain and self._git("hash-object", "--", path) in tracked_secrets(self._folder, base))

    @cached_property
    def _copied(self) -> set[str]:
        return set(self._leftovers.record().copied)

    def _untrack(self, paths: list[str]) -> None:
        if paths:
            self._git_reading(nul_separated(paths), "update-index", "--force-remove", "-z", "--stdin")

    def _commit_as_submodule(self, message: str) -> None:
        """Commit what the agent left in this submodule, and give its commits to the operator's clone."""
        self.must_be_finished()
        if self._git_entries("status", "--", ".", *NOT_WORK):
            self.commit_all(message, self.head_commit)
        if submodules.own_commits(self._folder):
            submodules.hand_over(self._folder, self._repository, self._branch)

    def return_to_branch(self, base: str) -> None:
        """Put HEAD on the task's branch, with the commit that the agent worked on last and no secret file in it.

        Every other commit that the agent made, and that no branch has, gets onto the rescue branch first.
        """
        ref = f"refs/heads/{self._branch}"
        tip = tip_of(self._folder, self._branch)
        try:
            head = self.head_commit
        except Refused:  # the agent began an orphan branch
            head = tip or self._git("rev-parse", base)
        only_looks_back = tip and head != tip and is_ancestor(self._folder, head, tip)
        if tip and only_looks_back and not self._git_entries("status", "--ignore-submodules", "--", ".", *NOT_WORK):
            with suppress(Refused):  # an ignored file is in the way
                self._git("checkout", "--quiet", "--no-overwrite-ignore", "--detach", tip)
                head = tip
        rescue = CommitRescue(self._folder, self._branch, self._trash, base, self._copied, self._git)
        cleaned, secret = rescue.without_secrets(head)
        rescue.keep_all_but(cleaned, tip)
        self._untrack(secret)
        self._git("update-ref", ref, cleaned)
        self._git("symbolic-ref", "HEAD", ref)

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
        if not (conflicts := self._merge(self.graft(base, other))):
            self._recommit(message, other)
        return conflicts

    def graft(self, base: str, other: str) -> str:
        """Return the commit that `transplant` merges: the files of `other`, as if they were changed from `base`."""
        arguments = ("commit-tree", f"{other}^{{tree}}", "-p", base, "-m", other)
        return git(self._folder, *AS_FLEETLOG, *arguments, env=self._env | _FIXED_DATES)

    def _merge(self, other: str) -> list[str]:
        options = ("--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--no-verify", "--no-verify-signatures")
        self._make_room_for(other)
        try:
            self._git("-c", "rerere.enabled=false", "merge", *options, "--no-autostash", other)
        except Refused:
            if conflicts := self._git_entries("diff", "--name-only", "--diff-filter=U"):
                return list(map(printable, conflicts))
            raise
        return []

    def _make_room_for(self, commit: str) -> None:
        """Move the untracked files that a commit has too to the trash. Git would overwrite an ignored one."""
        added = self._git_entries("diff", "--name-only", "--no-renames", "--diff-filter=A", "HEAD", commit, "--")
        in_the_way = [path for path in added if os.path.isfile(self._folder / path)]  # noqa: PTH113 - it never raises
        self._leftovers.move_to_trash(in_the_way)

    def _recommit(self, message: str, *parents: str) -> None:
        """Replace HEAD by a commit with the same tree and these parents."""
        options = (word for parent in parents for word in ("-p", parent))
        arguments = (*AS_FLEETLOG, "commit-tree", "HEAD^{tree}", *options)
        commit = git_bytes(self._folder, *arguments, env=self._env, stdin=f"{message}\n".encode())
        self._git("reset", "--soft", commit.decode().strip())

    def descend_from(self, commit: str, message: str) -> None:
        """Make a commit part of the branch's history, with no change to any file."""
        self._recommit(message, self.head_commit, commit)

    def reset(self, commit: str | None = None, *, detached: bool = False) -> None:
        """Put the tracked files back as a commit has them, by default the branch's, and move the branch there.

        `detached` leaves the branch where it is. Only call this when all of the agent's work is committed.
        """
        commit = commit or f"refs/heads/{self._branch}"
        self._make_room_for(commit)
        where = ("--detach",) if detached else ("--ignore-other-worktrees", "--no-track", "-B", self._branch)
        self._git("checkout", "--quiet", "--force", *where, commit, "--")

    def restore(self) -> None:
        """Undo what a set-up or a test run did to the tracked files of a clean worktree."""
        self._git("reset", "--quiet", "--hard")

    def start_over(self, commit: str | None = None) -> None:
        """Reset to the work that was handed in, after a crash. What a merge or the tests left goes to the trash."""
        self.reset(commit)
        self._trash_new_files()

    def _trash_new_files(self) -> None:
        self._leftovers.move_to_trash(self._new_files())

    def _new_files(self) -> list[str]:
        return self._git_entries("ls-files", "--others", "--exclude-standard", "--", ".", *NOT_WORK)

    def abandon_merge(self) -> None:
        """Go back to before an unfinished merge. The files that it changed go to the trash, in case one was edited."""
        self._leftovers.move_to_trash(self._git_entries("diff", "--name-only", "--ignore-submodules", "HEAD", "--"))
        self.reset()

    def measure(self, base: str) -> Diffstat:
        """Count the files and lines that changed since `base`."""
        return diffstat(self._folder, base, self.head_commit)

    def foreign_repositories(self) -> list[str]:
        """Return the repositories in the worktree that are not its submodules, and whose config an agent wrote."""
        paths = (path.rstrip("/") for path in (*gitlinks_in(self._folder), *self._new_files()))
        nested = (path for path in paths if os.path.lexists(self._folder / path / ".git"))
        direct = (path for path in nested if is_direct(self._folder, f"{path}/.git"))
        inner = (f"{path}/{found}" for path, each in self._submodules() for found in each.foreign_repositories())
        return [*(path for path in direct if not submodules.is_own_submodule(self._folder, path)), *inner]


def diffstat(repository: Path, base: str, commit: str) -> Diffstat:
    """Count the files and lines that differ between two commits. A renamed file counts once."""
    lines = git(repository, "diff-tree", "-r", "--numstat", "--find-renames", base, commit, "--").splitlines()
    counts = [[int(each) if each.isdecimal() else 0 for each in line.split("\t")[:2]] for line in lines if "\t" in line]
    return Diffstat(files=len(counts), added=sum(each[0] for each in counts), removed=sum(each[1] for each in counts))
