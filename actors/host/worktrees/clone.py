"""Fleetlog's own bare clone of a remote repository, in which the worktrees of issues are made."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.git import git
from fleetlog.events.errors import Refused


def update_clone(clone: Path, url: str, env: Mapping[str, str], *, reads_default_branch: bool) -> None:
    """Fetch the remote's branches. The clone is set up first if it is missing, or has another address."""
    clone.mkdir(parents=True, exist_ok=True)
    if _origin_of(clone) != url:
        git(clone, "init", "--quiet", "--bare")
        git(clone, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
        git(clone, "config", "remote.origin.url", url)
    git(clone, "fetch", "--quiet", "origin", env=env)
    if reads_default_branch:
        git(clone, "remote", "set-head", "origin", "--auto", env=env)


def _origin_of(clone: Path) -> str | None:
    with suppress(Refused):
        return git(clone, "config", "--file", "config", "remote.origin.url")
    return None
