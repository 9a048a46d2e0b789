"""The commits that an agent made in a worktree: keeping each one on a branch, and no secret file in any."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.actors.host.git import FLEETLOG_EMAIL, git_bytes, tip_of
from fleetlog.actors.host.worktrees.history import secret_files_in, without_files
from fleetlog.actors.host.worktrees.leftovers import move_into
from fleetlog.events.errors import Refused

_MOVE = re.compile(rb"[0-9a-f]{40,64} (?!0+ )([0-9a-f]{40,64}) ")  # an agent can write the log


def rescue_branch_of(branch: str) -> str:
    """Return the branch for the commits that an agent left on no branch."""
    return f"{branch}-kept"


@dataclass(frozen=True)
class CommitRescue:
    """The commits of one worktree since `base`."""

    folder: Path
    branch: str
    trash: Path
    base: str
    listed: Collection[str]  # further paths that count as secret
    git: Callable[..., str]

    def without_secrets(self, commit: str) -> tuple[str, list[str]]:
        """Return a commit without the secret files that the agent added to its history, and their paths."""
        known = self._others_work()
        secret = secret_files_in(self.folder, commit, known, self.listed)
        for path, blob in secret.items():
            if not (self.folder / path).exists() and not (self.trash / path).exists():
                self._trash_from_history(commit, path, blob)
        return without_files(self.folder, commit, known, secret) if secret else commit, list(secret)

    def _trash_from_history(self, commit: str, path: str, blob: str) -> None:
        """Put a file in the trash that only commits have: as the last one has it, or else as it last was."""
        try:
            content = git_bytes(self.folder, "cat-file", "blob", f"{commit}:{path}")
        except Refused:
            content = git_bytes(self.folder, "cat-file", "blob", blob)
        with TemporaryDirectory(dir=self.folder.parent, prefix=".") as scratch:
            (file := Path(scratch, "file")).write_bytes(content)
            move_into(self.trash, path, file)

    def _others_work(self) -> list[str]:
        """Return commits that the agent did not make: the base, and the tips of remotes and of checked-out branches."""
        listed = self.git(
            "for-each-ref", "--format=%(objectname) %(refname) %(worktreepath)", "refs/heads", "refs/remotes"
        )
        refs = (f"{line} ".split(" ", 2) for line in listed.splitlines())
        own = str(self.folder.resolve())
        tips = [tip for tip, name, place in refs if name.startswith("refs/remotes/") or place.strip() not in ("", own)]
        return [self.base, *tips]

    def _commits_visited(self) -> list[str]:
        """Return the commits that anyone but Fleetlog moved this worktree's HEAD to, from its log."""
        with suppress(OSError):
            lines = (self.folder / self.git("rev-parse", "--git-path", "logs/HEAD")).read_bytes().splitlines()
            moves = (_MOVE.match(line) for line in lines if f"<{FLEETLOG_EMAIL}>".encode() not in line)
            return list(dict.fromkeys(move[1].decode() for move in moves if move))
        return []

    def keep_all_but(self, kept: str, tip: str | None) -> None:
        """Put each commit that neither `kept` nor another branch has on the rescue branch, the branch's `tip` too."""
        commits = [*self._commits_visited(), *filter(None, [tip])]
        rescued = rescue_branch_of(self.branch)
        elsewhere = ("--not", kept, self.base, f"--exclude={self.branch}", "--branches", "--remotes", "--tags")
        unreached = set(self.git("rev-list", "--ignore-missing", *commits, *elsewhere).split()) if commits else set()
        cleaned = [self.without_secrets(each)[0] for each in commits if each in unreached]
        if cleaned and self.git("rev-list", "-1", *cleaned, *elsewhere):
            earlier = filter(None, [tip_of(self.folder, rescued)])
            first, *more = self.git("merge-base", "--independent", *cleaned, *earlier).split()
            if more:
                parents = (word for each in (first, *more) for word in ("-p", each))
                first = self.git("commit-tree", f"{first}^{{tree}}", *parents, "-m", "Keep commits that no branch had")
            self.git("update-ref", f"refs/heads/{rescued}", first)
