"""Fleetlog's own git commands. An agent can write a repository's hooks and config, so none of those may run here."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.events.errors import Refused

AS_FLEETLOG = ("-c", "user.name=Fleetlog", "-c", "user.email=fleetlog@fleetlog.invalid", "-c", "commit.gpgsign=false")
_MOST_FILES, _MOST_LINES, _MOST_CHARACTERS = 300, 5000, 2**20
_TICK_S = 0.02  # a file's time can be this far behind the clock
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--relative", "--ignore-submodules=dirty")
_HARMLESS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


def git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    return _printed(folder, arguments, env).strip()


def listed(folder: Path, command: str, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
    """The entries that a command prints, whatever characters they hold."""
    return _printed(folder, (command, "-z", *arguments), env).split("\0")[:-1]


def _printed(folder: Path, arguments: Sequence[str], env: Mapping[str, str] | None) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", *_HARMLESS, *arguments],
            cwd=folder,
            env={**inherited, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refused(f"Cannot run git in {folder}: {error}. Check that git is installed.") from error
    if done.returncode:
        raise Refused(f"git {arguments[0]} failed in {folder}: {' '.join(done.stderr.split())}")
    return done.stdout


def changes_since(folder: Path, commit: str, began: float = 0) -> str:
    """The diff of the files that were touched since a time, new ones too, or a line in its place where it is long.

    Whatever else lies in the folder is the operator's own, and a `.env` is nobody's to see. The index is left alone.
    """
    diff = ("-c", "core.bigFileThreshold=1m", "diff", *_PLAIN_DIFF)
    inert = _without_own_filters(folder)
    new = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    names = (*git(folder, *diff, "-z", "--name-only", "--no-renames", commit, env=inert).split("\0"), *new)
    touched = [
        n for n in dict.fromkeys(names) if n and not Path(n).name.startswith(".env") and _is_touched(folder / n, began)
    ]
    if not 0 < len(touched) <= _MOST_FILES:
        return f"{len(touched):,} files changed" if touched else ""
    with TemporaryDirectory() as scratch:
        env = inert | {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_LITERAL_PATHSPECS": "1"}
        with suppress(FileNotFoundError):
            shutil.copy2(folder / git(folder, "rev-parse", "--git-path", "index"), env["GIT_INDEX_FILE"])
        with suppress(Refused):  # as for a repository inside this one
            git(folder, "add", "--intent-to-add", "--ignore-errors", "--", *(set(new) & set(touched)), env=env)
        summary = git(folder, *diff, "--shortstat", commit, "--", *touched, env=env)
        is_short = sum(map(int, re.findall(r"\d+", summary))) <= _MOST_LINES
        whole = git(folder, *diff, commit, "--", *touched, env=env) if is_short else summary
        return whole if len(whole) <= _MOST_CHARACTERS else summary


def _without_own_filters(folder: Path) -> dict[str, str]:
    """A diff would run the repository's filters, and fetch what a partial clone lacks. An agent can set up both."""
    entries = git(folder, "config", "--list", "--includes", "--show-scope", "--name-only", "-z").split("\0")
    keys = [key for scope, key in zip(entries[::2], entries[1::2], strict=False) if scope in ("local", "worktree")]
    env = {
        "GIT_ALLOW_PROTOCOL": "none",
        "GIT_CONFIG_COUNT": str(len(own := [k for k in keys if k.startswith("filter.")])),
    }
    for number, key in enumerate(own):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return env


def _is_touched(file: Path, since: float) -> bool:
    """A file that is gone has touched the nearest folder that is left."""
    return next(path for path in (file, *file.parents) if os.path.lexists(path)).lstat().st_ctime >= since - _TICK_S


def repository_around(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def current_branch(folder: Path) -> str | None:
    with suppress(Refused):
        return git(folder, "symbolic-ref", "HEAD").removeprefix("refs/heads/")
    return None


def tip_of(folder: Path, branch: str) -> str | None:
    with suppress(Refused):
        return git(folder, "rev-parse", "--verify", f"refs/heads/{branch}")
    return None


def has_commit(folder: Path, branch: str, commit: str) -> bool:
    with suppress(Refused):
        return not git(folder, "rev-list", "-1", commit, "--not", f"refs/heads/{branch}")
    return False


def delete_branch(folder: Path, branch: str) -> None:
    """`git branch --delete` would write the config anew, and a sandbox's guard does not outlast the file."""
    if git(folder, "for-each-ref", "--format=%(worktreepath)", ref := f"refs/heads/{branch}"):
        raise Refused(f"The branch {branch} is checked out, so it stays.")
    git(folder, "update-ref", "-d", ref)


def current_commit(folder: Path) -> str | None:
    if repository_around(folder) is None:
        return None
    try:
        return git(folder, "rev-parse", "--verify", "HEAD")
    except Refused:
        return None
