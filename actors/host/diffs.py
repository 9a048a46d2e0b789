"""What a run changed in its folder, as a diff of a bounded size."""

import os
import re
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.git import config_variables, git, scratch_index
from fleetlog.events.errors import Refused

_MOST_FILES = 300
_MOST_LINES = 5000
_MOST_CHARACTERS = 2**20
_TICK_S = 0.02  # a file's time can be this far behind the clock
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--relative", "--ignore-submodules=dirty")


def changes_since(folder: Path, commit: str, began: float = 0) -> str:
    """Return the diff from `commit` of the files touched since the time `began`, new ones too.

    A long diff is replaced by a one-line summary. Other changes in the folder are the operator's own, and a `.env` is
    never shown. The index is left alone.
    """

    diff = ("-c", "core.bigFileThreshold=1m", "diff", *_PLAIN_DIFF)
    safe_env = _without_repository_filters(folder)
    new = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    names = (*git(folder, *diff, "-z", "--name-only", "--no-renames", commit, env=safe_env).split("\0"), *new)
    touched = [
        n for n in dict.fromkeys(names) if n and not Path(n).name.startswith(".env") and _is_touched(folder / n, began)
    ]
    if not 0 < len(touched) <= _MOST_FILES:
        return f"{len(touched):,} files changed" if touched else ""
    with scratch_index(folder) as index:
        env = safe_env | index | {"GIT_LITERAL_PATHSPECS": "1"}
        with suppress(Refused):  # as for a repository inside this one
            git(folder, "add", "--intent-to-add", "--ignore-errors", "--", *(set(new) & set(touched)), env=env)
        summary = git(folder, *diff, "--shortstat", commit, "--", *touched, env=env)
        is_short = sum(map(int, re.findall(r"\d+", summary))) <= _MOST_LINES
        whole = git(folder, *diff, commit, "--", *touched, env=env) if is_short else summary
        return whole if len(whole) <= _MOST_CHARACTERS else summary


def _without_repository_filters(folder: Path) -> dict[str, str]:
    """Return the environment in which a diff runs no filter of the repository's and fetches nothing.

    It would otherwise fetch what a partial clone lacks, and an agent can set up both.
    """
    entries = git(folder, "config", "--list", "--includes", "--show-scope", "--name-only", "-z").split("\0")
    keys = [key for scope, key in zip(entries[::2], entries[1::2], strict=False) if scope in ("local", "worktree")]
    return {"GIT_ALLOW_PROTOCOL": "none"} | config_variables([(key, "") for key in keys if key.startswith("filter.")])


def _is_touched(file: Path, since: float) -> bool:
    """Whether a file changed since a time. For a deleted file, its nearest remaining folder is checked."""
    return next(path for path in (file, *file.parents) if os.path.lexists(path)).lstat().st_ctime >= since - _TICK_S
