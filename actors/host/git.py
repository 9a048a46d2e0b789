"""Fleetlog's own git commands. An agent can write a repository's hooks and config, so none of those may run here."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from fleetlog.events.errors import Refused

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


def repository_around(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)


def current_commit(folder: Path) -> str | None:
    if repository_around(folder) is None:
        return None
    try:
        return git(folder, "rev-parse", "--verify", "HEAD")
    except Refused:
        return None
