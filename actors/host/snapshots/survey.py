"""Finds the files of a folder that no commit has as they are. They and each repository's HEAD describe it."""

import os
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from fleetlog.actors.host.git import NO_LOCKS, git_entries, without_repository_filters
from fleetlog.actors.host.sandbox.git_guard import git_folder_of
from fleetlog.actors.host.sandbox.path_policy import is_direct
from fleetlog.actors.host.worktrees.leftovers import BYPRODUCT_FOLDERS
from fleetlog.actors.host.worktrees.submodules import names_by_path
from fleetlog.events.errors import Refused

MOST_FILES = 20_000
_MOST_REPOSITORIES = 100
_STATUS = (
    *("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=all"),
)
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}


class FolderSurvey:
    """One look at a folder. Paths count from it, and a repository is named by its path with a slash, or ""."""

    def __init__(self, folder: Path, closed: Collection[str], *, owns_index: bool = False) -> None:
        """Look at the folder, but not under the `closed` paths. Raises Refused if it holds too much."""
        self.heads: dict[str, str | None] = {}
        self.paths: set[str] = set()
        self.ignored: list[str] = []
        self._folder = folder
        self._closed = tuple(f"{path}/" for path in closed)
        self._locks = {} if owns_index else NO_LOCKS
        self._environments: dict[str, dict[str, str]] = {}
        pending = [""]
        while pending:
            prefix = pending.pop()
            pending += self._read_repository(prefix) if _is_repository(folder / prefix) else self._read_folder(prefix)
            if len(self.paths) + len(pending) > MOST_FILES or len(self.heads) > _MOST_REPOSITORIES:
                raise Refused(
                    f"{folder} has over {MOST_FILES:,} files that git neither has nor ignores, or over"
                    f" {_MOST_REPOSITORIES} repositories. Commit or ignore them, or choose a smaller folder."
                )

    def environment(self, prefix: str) -> dict[str, str]:
        """Return the environment for git in one of the repositories, which an agent may have made."""
        if prefix not in self._environments:
            top = self._folder / prefix
            pinned = {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}
            self._environments[prefix] = without_repository_filters(top) | self._locks | pinned
        return self._environments[prefix]

    def is_shown(self, path: str) -> bool:
        return not f"{path}/".startswith(self._closed)

    def _read_folder(self, prefix: str) -> list[str]:
        folders = []
        with suppress(OSError), os.scandir(self._folder / prefix) as entries:
            for entry in (each for each in entries if each.name != ".git" and self.is_shown(prefix + each.name)):
                if not entry.is_dir(follow_symlinks=False):
                    self.paths.add(prefix + entry.name)
                elif not _is_byproduct(entry.name):
                    folders.append(f"{prefix}{entry.name}/")
                if len(self.paths) > MOST_FILES:
                    break
        return folders

    def _read_repository(self, prefix: str) -> list[str]:
        top = self._folder / prefix
        env = self.environment(prefix)
        nested = [f"{prefix}{path}/" for path in _submodule_paths(top) if _is_repository(top / path)]
        for entry in git_entries(top, "status", *_STATUS, env=env):
            if entry.startswith("# branch.oid "):
                self.heads[prefix] = None if entry.endswith("(initial)") else entry.split()[-1]
            if entry[0] not in _FIELDS_BEFORE_PATH:
                continue
            path = prefix + entry.split(" ", _FIELDS_BEFORE_PATH[entry[0]])[-1]
            if entry[0] == "!":
                self.ignored.append(path)
            elif self.is_shown(path) and not (entry[0] == "?" and any(map(_is_byproduct, path.split("/")[:-1]))):
                (nested.append if path.endswith("/") else self.paths.add)(path)
        # Without its filter, git cannot say what such a file was like.
        filters = {key.split(".")[1] for name, key in env.items() if name.startswith("GIT_CONFIG_KEY_")} - {"lfs"}
        for name in filters:
            with suppress(Refused):
                self.paths.update(
                    prefix + each for each in git_entries(top, "ls-files", f":(attr:filter={name})", env=env)
                )
        return [each for each in dict.fromkeys(nested) if self.is_shown(each)]


@cache
def _is_byproduct(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in BYPRODUCT_FOLDERS)


def _is_repository(folder: Path) -> bool:
    """Whether a folder has a repository of its own. An agent can write a `.git` that leads to any other."""
    git_dir = folder / ".git"
    if folder.is_symlink() or git_dir.is_symlink():
        return False
    if os.path.isdir(git_dir):  # noqa: PTH112 - it never raises
        return os.path.lexists(git_dir / "HEAD") and not os.path.lexists(git_dir / "commondir")
    return os.path.isfile(git_dir) and git_folder_of(folder.resolve()) is not None  # noqa: PTH113


def _submodule_paths(top: Path) -> list[str]:
    if (top / ".gitmodules").is_file():
        paths = (path.strip("/") for path in names_by_path(top))
        return [path for path in paths if path and {".", ".."}.isdisjoint(path.split("/")) and is_direct(top, path)]
    return []
