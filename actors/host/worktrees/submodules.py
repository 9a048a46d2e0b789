"""The submodules of a worktree: checking them out, and keeping what an agent did in them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.git import SLOW_S, config_variables, git, git_entries, is_ancestor, printable
from fleetlog.actors.host.sandbox.git_view.layout import follow_pointer
from fleetlog.actors.host.worktrees.history import gitlinks_in
from fleetlog.events.errors import Refused

_DEEPEST = 8
_BARE_FETCH = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_FROM_FILES = {"GIT_ALLOW_PROTOCOL": "file"}


def check_out_submodules(
    folder: Path, original: Path, env: Mapping[str, str], *, trusted: str, depth: int = 0
) -> list[str]:
    """Bring each submodule of a worktree to its recorded commit, and return a sentence on each that cannot be.

    One is cloned from the operator's checkout, `original`, which needs no network and no credential. Its own address
    is used only if that is as in the operator's commit, `trusted`, since an agent that wrote the address could read
    any repository of theirs.
    """
    problems: list[str] = []
    if depth >= _DEEPEST or not (folder / ".gitmodules").is_file():
        return problems
    names = names_by_path(folder)
    may_fetch = git(folder, "hash-object", ".gitmodules") == _entry_in(folder, trusted, ".gitmodules")
    for path, commit in gitlinks_in(folder).items():
        if path not in names:
            continue
        try:
            if not (is_own_submodule(folder, path) and git(folder / path, "rev-parse", "HEAD") == commit):
                _check_out(folder, path, names[path], original / path, env, may_fetch)
                _fetch_if_missing(folder, path, original / path, commit)
            inner = _entry_in(folder, trusted, path)
            problems += check_out_submodules(folder / path, original / path, env, trusted=inner, depth=depth + 1)
        except Refused as refusal:
            problems.append(
                f"The submodule {printable(path)} is not checked out. `git submodule update --init --recursive` in"
                f" {original} makes it available. {refusal}"
            )
    return problems


def _entry_in(folder: Path, commit: str, path: str) -> str:
    """Return the id that a commit has at a path, or nothing."""
    with suppress(Refused):
        return git(folder, "rev-parse", "--verify", f"{commit}:{path}") if commit else ""
    return ""


def _fetch_if_missing(folder: Path, path: str, local: Path, commit: str) -> None:
    """Fetch the other side's commit into a submodule that is in conflict, which `git submodule update` passes over."""
    if is_own_submodule(folder, path) and not is_ancestor(folder / path, commit, "--all"):
        git(folder / path, "fetch", *_BARE_FETCH, str(local), commit, env=_FROM_FILES)


def _check_out(folder: Path, path: str, name: str, local: Path, env: Mapping[str, str], may_fetch: bool) -> None:
    if os.path.lexists(folder / path / ".git") and not is_own_submodule(folder, path):
        raise Refused("Another repository is in its place.")
    update = ("submodule", "--quiet", "update", "--checkout")
    if (local / ".git").exists():
        # Given as variables, these leave the operator's config as it is.
        config = [(f"submodule.{name}.url", str(local)), (f"submodule.{name}.active", "true")]
        from_local = config_variables(config) | _FROM_FILES
        try:
            git(folder, *update, "--", f":(literal){path}", env=from_local, timeout_s=SLOW_S)
            return
        except Refused:
            if not may_fetch:
                raise
        finally:
            with suppress(Refused):
                if is_own_submodule(folder, path):
                    git(folder / path, "config", "remote.origin.url", git(local, "config", "remote.origin.url"))
    if not may_fetch:
        raise Refused("Your checkout does not have it.")
    git(folder, *update, "--init", "--", f":(literal){path}", env=env, timeout_s=SLOW_S)


def names_by_path(folder: Path) -> dict[str, str]:
    """Return the submodules that a checkout's .gitmodules declares."""
    with suppress(Refused):
        entries = git_entries(folder, "config", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
        pairs = (entry.partition("\n") for entry in entries)
        return {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in pairs}
    return {}


def is_own_submodule(folder: Path, path: str) -> bool:
    """Whether a submodule is checked out with its git directory in its parent's, which the git guard protects.

    Git must not run in any other repository inside a worktree, since an agent wrote that one's config.
    """
    pointer = folder / path / ".git"
    if pointer.resolve() != folder.resolve() / path / ".git" or not (git_dir := follow_pointer(pointer)):
        return False
    return git_dir.is_relative_to((follow_pointer(folder / ".git") or folder / ".git") / "modules")


def own_submodules(folder: Path) -> Iterator[str]:
    """Yield the path of each submodule that is checked out in a worktree."""
    if (folder / ".gitmodules").exists():
        yield from (path for path in gitlinks_in(folder) if is_own_submodule(folder, path))


def own_commits(submodule: Path) -> list[str]:
    """Return the commits that were made in a submodule's clone."""
    moves = (line.partition(" ") for line in git(submodule, "log", "-g", "--format=%H %gs", "HEAD", "--").split("\n"))
    return [
        commit for commit, _, action in moves if commit and not action.startswith(("clone:", "checkout:", "reset:"))
    ]


def has_only_copy(submodule: Path, original: Path) -> bool:
    """Whether a submodule's clone has a stash, or a commit that is on no branch of the operator's clone."""
    if git(submodule, "for-each-ref", "refs/stash"):
        return True
    is_cloned = (original / ".git").exists()
    return not all(is_cloned and is_ancestor(original, commit, "--branches") for commit in own_commits(submodule))


def hand_over(submodule: Path, original: Path, branch: str) -> None:
    """Copy a submodule's commit to a branch in the operator's clone of it, so that the parent's commit is whole."""
    if not (original / ".git").exists():
        raise Refused(
            f"The submodule {original.name} has new commits, and the operator's checkout has no clone to take them."
            " Leave that submodule as it was, and say what it needs."
        )
    git(original, "fetch", *_BARE_FETCH, str(submodule), f"+HEAD:refs/heads/{branch}", env=_FROM_FILES)
