"""Runs Fleetlog's own git commands. An agent can write a repository's hooks and config, so none of those may run."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.events.errors import Refused

AS_FLEETLOG = ("-c", "user.name=Fleetlog", "-c", "user.email=fleetlog@fleetlog.invalid", "-c", "commit.gpgsign=false")
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


def git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    """Run git in a folder, and return its stripped output. Raises Refused if it fails."""
    return _run_git(folder, arguments, env).strip()


def git_entries(folder: Path, command: str, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
    """Run a git command with `-z`, and return the entries that it prints, whatever characters they hold."""
    return _run_git(folder, (command, "-z", *arguments), env).split("\0")[:-1]


def _run_git(folder: Path, arguments: Sequence[str], env: Mapping[str, str] | None) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", *_NO_HOOKS, *arguments],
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


def config_variables(config: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the environment that gives git these keys and values, over those of any file."""
    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


@contextmanager
def scratch_index(folder: Path) -> Iterator[dict[str, str]]:
    """Yield the environment in which git changes a copy of the index, and not the operator's."""
    with TemporaryDirectory() as scratch:
        with suppress(FileNotFoundError):
            shutil.copy2(folder / git(folder, "rev-parse", "--git-path", "index"), f"{scratch}/index")
        yield {"GIT_INDEX_FILE": f"{scratch}/index"}


def enclosing_repository(folder: Path) -> Path | None:
    """Return the top of the checkout that holds a folder.

    Like git, this passes over an empty `.git`, such as Codex leaves in /tmp.
    """
    for each in (folder, *folder.parents):
        if os.path.isfile(each / ".git") or os.path.lexists(each / ".git/HEAD"):  # noqa: PTH113 - it never raises
            return each
    return None


def current_branch(folder: Path) -> str | None:
    with suppress(Refused):
        return git(folder, "symbolic-ref", "HEAD").removeprefix("refs/heads/")
    return None


def tip_of(folder: Path, branch: str) -> str | None:
    """Return the commit that a branch is at, or None if there is no such branch."""
    with suppress(Refused):
        return git(folder, "rev-parse", "--verify", f"refs/heads/{branch}")
    return None


def has_commit(folder: Path, branch: str, commit: str) -> bool:
    with suppress(Refused):
        return not git(folder, "rev-list", "-1", commit, "--not", f"refs/heads/{branch}")
    return False


def delete_branch(folder: Path, branch: str) -> None:
    git(folder, "branch", "--delete", "--force", "--", branch)


def current_commit(folder: Path) -> str | None:
    if enclosing_repository(folder) is None:
        return None
    try:
        return git(folder, "rev-parse", "--verify", "HEAD")
    except Refused:
        return None
