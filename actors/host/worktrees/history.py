"""Finding the secret files in a range of commits, and rewriting the range without them."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.actors.host.git import git, git_bytes, git_entries, nul_separated
from fleetlog.actors.host.worktrees.secret_files import is_secret_file


def _changes(folder: Path, commit: str, known: Sequence[str]) -> Iterator[tuple[str, str, bool]]:
    """Yield each change of the commits from `known` to `commit`, in order: its path, its blob, and whether it adds."""
    commits = git_bytes(folder, "rev-list", "--reverse", "--topo-order", "--stdin", stdin=_range(commit, known))
    options = ("-z", "--stdin", "-r", "-c", "--root", "--raw", "--no-commit-id", "--no-renames", "--no-abbrev")
    fields = git_bytes(folder, "diff-tree", *options, stdin=commits).decode(errors="surrogateescape").split("\0")
    for details, path in zip(map(str.split, fields[::2]), fields[1::2], strict=False):
        yield path, details[-2], set(details[-1]) == {"A"}


def files_changed_by(folder: Path, commit: str, known: Sequence[str]) -> list[str]:
    """Return each path that the commits from `known` to `commit` change."""
    return list(dict.fromkeys(path for path, _, _ in _changes(folder, commit, known)))


def secret_files_in(folder: Path, commit: str, known: Sequence[str], listed: Collection[str] = ()) -> dict[str, str]:
    """Return the secret files that the commits from `known` to `commit` add, each with its last secret blob.

    Those `listed` count as secret too. One that a known commit has under another name was only moved.
    """
    first_blobs: dict[str, str] = {}
    secret: dict[str, str] = {}
    for path, blob, is_added in _changes(folder, commit, known):
        if is_added:
            first_blobs.setdefault(path, blob)
        if path in first_blobs and blob.strip("0") and (path in listed or _is_secret_blob(folder, path, blob)):
            secret[path] = blob
    if not secret or not known:
        return secret
    edges = git_bytes(folder, "rev-list", "--boundary", "--stdin", stdin=_range(commit, known)).decode().split()
    moved = {blob for edge in edges if edge[0] == "-" for blob in tracked_secrets(folder, edge[1:])}
    return {path: blob for path, blob in secret.items() if path in listed or first_blobs[path] not in moved}


def tracked_secrets(folder: Path, commit: str) -> dict[str, str]:
    """Return the blob and the path of each secret file in a commit, such as the operator's `.env.test`."""
    entries = (entry.partition("\t") for entry in git_entries(folder, "ls-tree", "-r", commit))
    blobs = ((path, details.split()[2]) for details, _, path in entries if " blob " in details)
    return {blob: path for path, blob in blobs if _is_secret_blob(folder, path, blob)}


def _is_secret_blob(folder: Path, path: str, blob: str) -> bool:
    return is_secret_file(path, partial(git_bytes, folder, "cat-file", "blob", blob))


def without_files(folder: Path, commit: str, known: Sequence[str], paths: Collection[str]) -> str:
    """Return a copy of `commit` whose history since `known` lacks these paths.

    Authors, dates and messages stay, so the same commit always gets the same copy.
    """
    copies: dict[bytes, bytes] = {}
    listed = git_bytes(folder, "rev-list", "--reverse", "--topo-order", "--stdin", stdin=_range(commit, known))
    with TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        for original in listed.split():
            git(folder, "read-tree", original.decode(), env=env)
            git_bytes(folder, "update-index", "-z", "--force-remove", "--stdin", env=env, stdin=nul_separated(paths))
            tree = git_bytes(folder, "write-tree", env=env).strip()
            header, gap, message = git_bytes(folder, "cat-file", "commit", original.decode()).partition(b"\n\n")
            changed = re.sub(rb"\Atree \w+", b"tree " + tree, header)
            changed = re.sub(rb"(?m)^parent (\w+)", lambda found: b"parent " + copies.get(found[1], found[1]), changed)
            if changed != header:
                body = re.sub(rb"\ngpgsig.*(\n .*)*", b"", changed) + gap + message
                copies[original] = git_bytes(folder, "hash-object", "-t", "commit", "-w", "--stdin", stdin=body).strip()
    return copies.get(commit.encode(), commit.encode()).decode()


def _range(commit: str, known: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in (commit, *(f"^{each}" for each in known))).encode()


def gitlinks_in(folder: Path) -> dict[str, str]:
    """Return the path and the commit of each submodule in a checkout's index."""
    staged = (entry.partition("\t") for entry in git_entries(folder, "ls-files", "--stage") if entry[:6] == "160000")
    return {path: details.split()[1] for details, _, path in staged}
