"""The operator's branches and stash, which a worktree shares with their checkout, and putting back what a run moved."""

import re
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from fleetlog.actors.host.git import AS_FLEETLOG, branches_of, current_branch, git, git_entries, is_ancestor
from fleetlog.actors.host.worktrees.leftovers import RefsBeforeRun, WorktreeLeftovers
from fleetlog.events.errors import Refused

_DELETED = "refs/fleetlog/deleted"
_MAKES_A_COMMIT = re.compile(r"(commit|cherry-pick|revert|am)\b|rebase.*\((pick|continue)\)|.*: Merge made by")


class ReflogEntry(NamedTuple):
    """One move of a ref. A move of the checked-out branch has the same entry in the log of HEAD."""

    commit: str
    time: str
    action: str


class SharedRefs:
    """The refs of one worktree that are not its task's."""

    def __init__(self, folder: Path, leftovers: WorktreeLeftovers) -> None:
        self._folder = folder
        self._leftovers = leftovers

    def note(self, head: str) -> None:
        """Record them before an agent's turn, in a worktree that is at the commit `head`."""
        listed = git(self._folder, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/stash")
        tips = dict(line.split() for line in listed.splitlines() if not line.startswith("refs/heads/fleetlog/"))
        stashes = self._stashes() if tips.pop("refs/stash", None) else {}
        with self._leftovers.editing_record() as record:
            record.refs = RefsBeforeRun(head, tips, stashes)

    def put_back(self) -> list[str]:
        """Undo what was done to them from this worktree since `note`, and return a sentence on each."""
        if not (before := self._leftovers.record().refs):
            return []
        with suppress(Refused):  # the agent has broken the worktree, which is repaired before its next use
            self._leave_branch_among(before.tips)
            notes = [
                *self._put_branches_back(before.tips),
                *self._put_stashes_back(before),
                *self._keep_deleted(before),
            ]
            with self._leftovers.editing_record() as record:
                record.refs = None
            return notes
        return []

    def _leave_branch_among(self, tips: dict[str, str]) -> None:
        if (branch := current_branch(self._folder)) and f"refs/heads/{branch}" in tips:
            git(self._folder, *AS_FLEETLOG, "update-ref", "--no-deref", "HEAD", "HEAD")

    def _put_branches_back(self, tips: dict[str, str]) -> list[str]:
        listed = git(self._folder, "for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", "refs/heads")
        refs = (f"{line} ".split(" ", 2) for line in listed.splitlines())
        moved = [(ref, tip, bool(place.strip())) for ref, tip, place in refs if tips.get(ref, tip) != tip]
        own = set(self._reflog("HEAD")) if moved else set()
        made_here = {entry.commit for entry in own if _MAKES_A_COMMIT.match(entry.action)}
        notes = []
        for ref, tip, is_checked_out in moved:
            moves = list(takewhile(lambda entry, ref=ref: entry.commit != tips[ref], self._reflog(ref)))  # type: ignore[misc]
            is_agents = [move in own or (move.commit in made_here and not is_checked_out) for move in moves]
            if not any(is_agents):
                continue
            name = ref.removeprefix("refs/heads/")
            if is_checked_out or sorted(is_agents, reverse=True) != is_agents:
                notes.append(f"The agent moved your branch {name}, which has been used since. See `git reflog {name}`.")
                continue
            back = next(
                (move.commit for move, by_agent in zip(moves, is_agents, strict=True) if not by_agent), tips[ref]
            )
            git(self._folder, *AS_FLEETLOG, "update-ref", "-m", "Fleetlog: put back after a task", ref, back, tip)
            notes.append(f"The agent moved your branch {name} to {tip[:10]}. It is back at {back[:10]}.")
        return notes

    def _put_stashes_back(self, before: RefsBeforeRun) -> list[str]:
        """Store each stash again that is gone, if the worktree has changes to its files: the agent has popped it."""
        left = self._stashes() if before.stashes else {}
        if not (gone := [commit for commit in reversed(before.stashes) if commit not in left]):
            return []
        changed = {*self._files("diff", "--ignore-submodules", before.head), *self._leftovers.entries()}
        notes = []
        for commit in gone:
            files = self._files("diff-tree", "-r", f"{commit}^", commit)
            with suppress(Refused):  # it has no untracked files
                files += git_entries(self._folder, "ls-tree", "-r", "--name-only", f"{commit}^3")
            if changed.intersection(files):
                git(self._folder, *AS_FLEETLOG, "stash", "store", "--quiet", "-m", before.stashes[commit], commit)
                notes.append(
                    f"The agent took your stash {commit[:10]}. It is back, and may be in the agent's work too."
                )
        return notes

    def _keep_deleted(self, before: RefsBeforeRun) -> list[str]:
        """Keep the commits of each branch or stash that is gone. The operator may have deleted it, so it stays gone."""
        branches, stashes = set(branches_of(self._folder)), self._stashes() if before.stashes else {}
        tips = {ref.removeprefix("refs/heads/"): tip for ref, tip in before.tips.items()}
        gone = [
            (f"branch {name}", tip, shlex.join(("git", "branch", name, tip[:10])))
            for name, tip in tips.items()
            if name not in branches and not is_ancestor(self._folder, tip, "--exclude=fleetlog/*", "--branches")
        ]
        # The whole hash, since `git stash` reads a short one that has no letter as a place in its list.
        gone += [(f"stash {tip[:10]}", tip, f"git stash apply {tip}") for tip in before.stashes if tip not in stashes]
        # Git keeps what a reflog names for 30 days. The ref ends on a commit that is there anyway.
        for tip in (*(tip for _, tip, _ in gone), before.head) if gone else ():
            git(self._folder, *AS_FLEETLOG, "update-ref", "--create-reflog", _DELETED, tip)
        return [
            f"Your {what} was removed during the run, by you or the agent. For 30 days, `{command}` brings it back."
            for what, _, command in gone
        ]

    def _files(self, command: str, *arguments: str) -> list[str]:
        return git_entries(self._folder, command, "--name-only", "--no-renames", *arguments, "--")

    def _stashes(self) -> dict[str, str]:
        return {entry.commit: entry.action for entry in self._reflog("refs/stash")}

    def _reflog(self, ref: str) -> list[ReflogEntry]:
        """Return a ref's moves, the latest first."""
        with suppress(Refused):  # there is no such ref
            lines = git(self._folder, "log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", ref, "--")
            fields = (f"{line} ".split(" ", 2) for line in lines.split("\n") if line)
            return [ReflogEntry(commit, name.rpartition("@")[2], action.strip()) for commit, name, action in fields]
        return []
