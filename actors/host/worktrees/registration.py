"""Git's record of a worktree, in the repository's `worktrees/`: finding it, repairing it and deleting it."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.host.git import git
from fleetlog.actors.host.sandbox.git_view.layout import follow_pointer, read_pointer
from fleetlog.actors.host.worktrees.leftovers import WorktreeLeftovers, delete_folder, move_into


@dataclass(frozen=True)
class WorktreeRegistration:
    """The link between a worktree's folder and its entry in the repository. Use it under the worktree's lock."""

    repository: Path
    folder: Path
    branch: str
    trash: Path
    leftovers: WorktreeLeftovers

    def is_whole(self) -> bool:
        """Whether the worktree was made to its end. A `.git` or an index that an agent deleted is put back."""
        if not self.folder.is_dir() or not (entry := self._entry()):
            return False
        if not (entry / "index").exists() and not self.leftovers.has_record():
            return False
        if follow_pointer(pointer := self.folder / ".git") != entry.resolve():
            if os.path.lexists(pointer):
                move_into(self.trash, "dot-git", pointer)
            pointer.write_bytes(b"gitdir: %s\n" % bytes(entry))
        if not (entry / "index").exists():
            git(self.folder, "read-tree", "HEAD")
        return True

    def copied_from(self) -> Path | None:
        """Return the worktree that this folder is a copy of, as it is after its instance was copied."""
        entry = follow_pointer(self.folder / ".git")
        other = follow_pointer(entry / "gitdir") if entry and entry in map(Path.resolve, self._entries()) else None
        if other and other.parent.name == self.folder.name and other.parent != self.folder.resolve():
            return other.parent
        return None

    def clear(self) -> None:
        """Make way for a new worktree. A folder that may hold work, and that git no longer knows, goes to the trash."""
        if self.folder.is_dir() and any(self.folder.iterdir()) and not self._entry():
            move_into(self.trash, "worktree", self.folder)
        self.delete()

    def delete(self) -> None:
        """Delete the folder and git's record of it. It is renamed first, since half of one would look like work."""
        doomed = self.folder.with_name(f".{self.folder.name}.deleted")
        delete_folder(doomed)
        with suppress(FileNotFoundError):
            self.folder.rename(doomed)
        self.leftovers.forget()
        on_own_branch = f"ref: refs/heads/{self.branch}\n".encode()
        # `git worktree prune` would forget the operator's worktrees too, such as one on a disk that is not mounted.
        for entry in self._entries():
            with suppress(OSError):
                link = read_pointer(entry / "gitdir")
                # Matching by branch finds the entry even after the instance has moved.
                is_own = link and link.parent == self.folder.resolve()
                if link and not link.exists() and (is_own or (entry / "HEAD").read_bytes() == on_own_branch):
                    shutil.rmtree(entry)
        delete_folder(doomed)

    def _entries(self) -> list[Path]:
        return sorted((self.repository / git(self.repository, "rev-parse", "--git-path", "worktrees")).glob("*"))

    def _entry(self) -> Path | None:
        """Return git's own folder for this worktree. If the worktree has moved with its instance, git is told."""
        pointer = self.folder.resolve() / ".git"
        entries = self._entries()
        named = follow_pointer(pointer)
        is_own = named and named in map(Path.resolve, entries) and named.name.startswith(self.folder.name)
        if named and is_own and not follow_pointer(named / "gitdir"):
            (named / "gitdir").write_bytes(bytes(pointer) + b"\n")
        return next((each for each in entries if read_pointer(each / "gitdir") == pointer), None)
