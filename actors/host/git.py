"""Runs Fleetlog's own git commands. An agent can write a repository's hooks and config, so none of those may run."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.actors.host.pulses import waiting_up_to
from fleetlog.events.errors import Refused

FLEETLOG_EMAIL = "fleetlog@fleetlog.invalid"
AS_FLEETLOG = ("-c", "user.name=Fleetlog", "-c", f"user.email={FLEETLOG_EMAIL}", "-c", "commit.gpgsign=false")
NO_LOCKS = {"GIT_OPTIONAL_LOCKS": "0"}  # or `status` would write the operator's index
LITERAL_PATHS = {"GIT_LITERAL_PATHSPECS": "1"}
# The options under which a scratch index is one file, and lists every path.
WHOLE_INDEX = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
SLOW_S = 3600  # the timeout of a command that writes a whole checkout, or uses the network
_USUAL_S = 120
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false"),
    # The operator's own settings would change what is read here.
    *("core.quotePath=false", "log.showSignature=false"),
    *(f"color.{part}=false" for part in ("ui", "branch", "diff", "grep", "status")),
)
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_LFS_FILTER = {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}
_VARIABLES = {
    # A sandbox can write replacement refs and grafts, which would make one commit pass for another.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": f"{os.devnull}/none",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONSAFEPATH": "1",  # a filter such as `python -m nbstripout` would import from the agent's folder
}


class GitBusy(Refused):
    """A git command that ran out of time or met a lock, and so may work when it is repeated."""


def git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None, timeout_s: float = _USUAL_S) -> str:
    """Run git in a folder, and return its stripped output. Raises Refused if it fails."""
    return git_bytes(folder, *arguments, env=env, timeout_s=timeout_s).decode(errors="replace").strip()


def git_entries(folder: Path, command: str, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
    """Run a git command with `-z`, and return the entries that it prints, as the file system spells them."""
    return os.fsdecode(git_bytes(folder, command, "-z", *arguments, env=env)).split("\0")[:-1]


def git_bytes(
    folder: Path,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout_s: float = _USUAL_S,
    ok_codes: Collection[int] = (0,),
) -> bytes:
    """Run git in a folder, and return its output as it is. Raises Refused if it fails."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        with waiting_up_to(timeout_s):
            done = subprocess.run(
                ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
                cwd=folder,
                env={**inherited, **_VARIABLES, **(env or {})},
                input=stdin,
                capture_output=True,
                timeout=timeout_s,
            )
    except subprocess.TimeoutExpired:
        raise GitBusy(f"git {_command(arguments)} took over {timeout_s:g} s in {folder}. Try it there.") from None
    except OSError as error:
        hint = "Check that git is installed." if folder.is_dir() else "Put that folder back."
        raise Refused(f"Cannot run git in {folder}: {error.strerror}. {hint}") from error
    if done.returncode not in ok_codes:
        complaint = " ".join(done.stderr.decode(errors="replace").split())
        refusal = GitBusy if ".lock" in complaint else Refused
        raise refusal(f"git {_command(arguments)} failed in {folder}: {complaint}")
    return done.stdout


def _command(arguments: Sequence[str]) -> str:
    return next((word for word in arguments if not word.startswith("-") and "=" not in word), "")


def nul_separated(entries: Iterable[str]) -> bytes:
    """Return the input of a git command that reads entries with `-z`."""
    return b"".join(os.fsencode(entry) + b"\0" for entry in entries)


def printable(path: str) -> str:
    """Return a path as text that can be stored and shown, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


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


def without_repository_filters(folder: Path) -> dict[str, str]:
    """Return the environment in which git runs no filter that a repository's own config names, and fetches nothing.

    It would otherwise fetch what a partial clone lacks, and an agent that made the repository can set up both.
    """
    entries = git_entries(folder, "config", "--list", "--includes", "--show-scope", "--name-only")
    keys = [key for scope, key in zip(entries[::2], entries[1::2], strict=False) if scope in ("local", "worktree")]
    filters = [(key, _LFS_FILTER.get(key, "")) for key in keys if key.startswith("filter.")]
    return {"GIT_ALLOW_PROTOCOL": "none"} | config_variables(filters)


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


def branches_of(folder: Path) -> list[str]:
    return git(folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")


def has_commit(folder: Path, branch: str, commit: str) -> bool:
    return is_ancestor(folder, commit, f"refs/heads/{branch}")


def is_ancestor(folder: Path, commit: str, *of: str) -> bool:
    """Whether a commit is one of the others, or in the history of one."""
    with suppress(Refused):
        return not git(folder, "rev-list", "-1", commit, "--not", *of, "--")
    return False


def operation_in_progress(checkout: Path) -> str | None:
    """Return the git command that was begun in a checkout and is not finished, such as "rebase", or None."""
    git_dir = Path(git(checkout, "rev-parse", "--absolute-git-dir"))
    return next((command for name, command in _UNFINISHED.items() if (git_dir / name).exists()), None)


def delete_branch(folder: Path, branch: str) -> None:
    git(folder, "branch", "--delete", "--force", "--", branch)


def current_commit(folder: Path) -> str | None:
    if enclosing_repository(folder) is None:
        return None
    try:
        return git(folder, "rev-parse", "--verify", "HEAD")
    except Refused:
        return None
