"""Fleetlog's own git commands. An agent can write a repository's hooks and config, so none of those may run here."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.events.errors import Refused

AS_FLEETLOG = ("-c", "user.name=Fleetlog", "-c", "user.email=fleetlog@fleetlog.invalid", "-c", "commit.gpgsign=false")
_MOST_LINES, _MOST_CHARACTERS = 5000, 2**20
_HARMLESS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


def git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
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
    return done.stdout.strip()


def changes_since(folder: Path, commit: str) -> str:
    """A diff that has new files too, or only its summary where that is long. The repository's index is left alone."""
    with TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        with suppress(FileNotFoundError):
            shutil.copy2(folder / git(folder, "rev-parse", "--git-path", "index"), env["GIT_INDEX_FILE"])
        with suppress(Refused):  # as where the whole folder is ignored
            git(folder, "add", "--intent-to-add", "--ignore-errors", ".", env=env)
        diff = ("-c", "core.bigFileThreshold=1m", "diff", "--no-ext-diff", "--no-textconv", "--no-color", commit)
        if not (summary := git(folder, *diff, "--shortstat", "--", ".", env=env)):
            return ""
        is_short = sum(map(int, re.findall(r"\d+", summary))) <= _MOST_LINES
        whole = git(folder, *diff, "--", ".", env=env) if is_short else summary
        return whole if len(whole) <= _MOST_CHARACTERS else summary


def repository_around(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def current_commit(folder: Path) -> str | None:
    if repository_around(folder) is None:
        return None
    try:
        return git(folder, "rev-parse", "--verify", "HEAD")
    except Refused:
        return None
