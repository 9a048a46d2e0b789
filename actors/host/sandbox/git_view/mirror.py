"""Keeping the top-level state of one git directory the same in a view and in the real one."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from fleetlog.actors.host.sandbox.git_view.config import Config, GitConfigMirror
from fleetlog.actors.host.sandbox.git_view.merges import is_valid_state_file, merge_state_file
from fleetlog.actors.host.sandbox.git_view.packed_refs import PackedRefsMirror
from fleetlog.actors.host.sandbox.git_view.tree import GitFileBusy, NoFollowFolder, Stamp

STATE_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer", "NOTES_MERGE_WORKTREE")
WORKTREE_FOLDERS = ("logs", "refs", "info")  # small in a linked worktree, and as mounts they would block its removal
_STATE_FILE = re.compile(
    r"HEAD|index|shallow|sharedindex\.[0-9a-f]+|AUTO_MERGE|[A-Z_]+_(HEAD|MSG|EDITMSG)"
    r"|(MERGE|BISECT|NOTES_MERGE)_[A-Z_]+"
)
_CONFIGS = ("config", "config.worktree")
_TICK_NS = 20_000_000  # a file's times are this coarse at most, so a newer one can change again unseen


class GitDirMirror:
    """The mirror of one git directory's state: the real one, the view, and a copy of what they last agreed on."""

    def __init__(
        self,
        real: NoFollowFolder,
        view: NoFollowFolder,
        base: NoFollowFolder,
        *,
        is_worktree: bool,
        added: Config,
        checkouts: Sequence[NoFollowFolder] = (),
    ) -> None:
        self.real = real
        self.view = view
        self._base = base
        self._folders = (*STATE_FOLDERS, *WORKTREE_FOLDERS) if is_worktree else STATE_FOLDERS
        config_names = ("config.worktree",) if is_worktree else _CONFIGS
        self._configs = {
            name: GitConfigMirror(name, real, view, base, added if name == "config" else {}) for name in config_names
        }
        self._packed = PackedRefsMirror(real, view, base, checkouts)
        self._seen: dict[str, tuple[Stamp | None, Stamp | None] | None] = dict.fromkeys(
            (*base.stamps(self._folders), *self._configs)
        )
        self.faults = dict[str, str]()  # why each file could not be copied when that was last tried

    @property
    def unsaved_keys(self) -> list[str]:
        """The settings that were changed in the view, and that the real config does not take."""
        return [key for each in self._configs.values() for key in each.unsaved_keys]

    def watched(self) -> set[Path]:
        """Return the folders in which a change calls for a sync at once."""
        return {self.real.path, self.view.path, *self._packed.folders()}

    def sync(self, *, outward: bool = True, inward: bool = True) -> list[str]:
        """Copy changes `outward` to the real directory and `inward` to the view.

        Return the files that git had locked, which need another try.
        """
        try:
            began = time.time_ns()
            outer, inner = self.real.stamps(self._folders), self.view.stamps(self._folders)
        except OSError:  # one side has removed it, as `git worktree remove` does
            self.faults.clear()  # a copy that was under way has failed for that reason
            return []
        busy = list[str]()
        if outward and inward and self._packed.is_due():
            self._seen["packed-refs"] = None
        for name in sorted(filter(self._is_mirrored, {*outer, *inner, *self._seen}), key=_sync_order):
            stamps = outer.get(name), inner.get(name)
            if self._seen.get(name) == stamps:
                continue
            self._seen[name] = None
            self.faults.pop(name, None)
            try:
                if name in self._configs:
                    self._configs[name].sync(outward=outward, inward=inward)
                elif name == "packed-refs":
                    self._packed.sync(outward=outward, inward=inward)
                else:
                    self._sync_file(name, outward=outward, inward=inward)
            except GitFileBusy:
                busy.append(name)
            except (OSError, ValueError) as error:
                self.faults[name] = str(error.strerror if isinstance(error, OSError) else error)
            else:
                if all(not stamp or stamp[2] < began - _TICK_NS for stamp in stamps):
                    self._seen[name] = stamps
        return busy

    def _is_mirrored(self, name: str) -> bool:
        if "/" in name:
            is_git_settings = name.startswith("info/") and name != "info/sparse-checkout"
            return not (name.endswith(".lock") or is_git_settings)
        return name in (*self._configs, "packed-refs") or bool(_STATE_FILE.fullmatch(name))

    def _sync_file(self, name: str, *, outward: bool, inward: bool) -> None:
        """Sync one state file, by comparing each side with what they last agreed on."""
        base, outer, inner = self._base.read(name), self.real.read(name), self.view.read(name)
        wanted = outer
        if inner not in (base, outer):
            if outward and is_valid_state_file(name, inner):
                wanted = inner if outer == base else merge_state_file(name, base, outer, inner, self.real, self.view)
            elif outer == base:  # it may be half written, or about to go with its folder
                return
        if wanted != outer:
            self.real.replace(name, outer, wanted)
            base = inner
            self._base.write(name, base)
        if inward and wanted != inner:
            self.view.replace(name, inner, wanted)
        if wanted != base and (inward or wanted == inner):
            self._base.write(name, wanted)


def _sync_order(name: str) -> tuple[int, str]:
    """Return a file's sort key for a sync.

    Refs come first, since git has already removed their loose files, and an index comes after its shared part.
    """
    if name == "packed-refs":
        return 0, name
    if name.startswith("sharedindex."):
        return 1, name
    return (3 if "/" in name else 2), name
