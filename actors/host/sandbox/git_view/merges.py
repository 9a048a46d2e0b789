"""Three-way merges of git's state files, for when both sides have changed one since they last agreed."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from fleetlog.actors.host.sandbox.git_view.plumbing import plumbing
from fleetlog.actors.host.sandbox.git_view.tree import FileContent, NoFollowFolder

V = TypeVar("V")

OBJECT_ID = rb"(?:[0-9a-f]{64}|[0-9a-f]{40})"
REF_NAME = rb"refs(?:/[^\0- ./][^\0- /]*)+"  # no part begins with a dot, so it cannot lead out of refs/
_HEAD = re.compile(rb"(ref: " + REF_NAME + rb"|" + OBJECT_ID + rb")\n?")
_HEAD_OF_A_REFTABLE = b"ref: refs/heads/.invalid\n"


def is_valid_state_file(name: str, file: FileContent | None) -> bool:
    """Whether the operator's git would still work with this state file.

    With no valid HEAD, it would look for another repository.
    """
    if name == "HEAD":
        return bool(file and (_HEAD.fullmatch(file.content) or file.content == _HEAD_OF_A_REFTABLE))
    return name != "index" or not file or file.content.startswith(b"DIRC")


def merge_state_file(
    name: str,
    base: FileContent | None,
    outer: FileContent | None,
    inner: FileContent | None,
    real: NoFollowFolder,
    view: NoFollowFolder,
) -> FileContent | None:
    """Merge the changes to a state file in the real directory (`outer`) and in the view (`inner`).

    Where they clash, the operator's side holds.
    """
    before, ours, theirs = (each.content if each else b"" for each in (base, outer, inner))
    if name == "shallow":
        commits = three_way(*(dict.fromkeys(text.split(), True) for text in (before, ours, theirs)))
        return FileContent(b"".join(commit + b"\n" for commit in commits)) if commits else None
    if name.startswith("logs/") and ours.startswith(before) and theirs.startswith(before):
        return FileContent(ours + theirs[len(before) :])
    if name == "index" and outer and inner:
        return _merged_index(base, outer, inner, real, view)
    return outer


def three_way(base: dict[bytes, V], outer: dict[bytes, V], inner: dict[bytes, V]) -> dict[bytes, V]:
    """Merge by key. Where both sides changed one, the outer value holds."""
    chosen = ((key, (inner if outer.get(key) == base.get(key) else outer).get(key)) for key in outer | inner)
    return {key: value for key, value in chosen if value is not None}


def _merged_index(
    base: FileContent | None, outer: FileContent, inner: FileContent, real: NoFollowFolder, view: NoFollowFolder
) -> FileContent:
    """Merge path by path. Where one side has only refreshed its index, as `git status` does, keep the other's."""
    with TemporaryDirectory(dir=real.drafts) as folder:
        # An empty repository of the same hash, so that no filter or monitor of the real one runs.
        scratch = NoFollowFolder(Path(folder), Path(), real.drafts)
        env = {"GIT_DIR": folder, "GIT_WORK_TREE": folder}
        plumbing("init", "--quiet", "--template=", f"--object-format={_object_format(real)}", env=env)
        for tree in (real, view):
            for shared in (name for name in tree.stamps() if name.startswith("sharedindex.")):
                scratch.write(shared, tree.read(shared))

        def entries(index: FileContent | None) -> dict[bytes, tuple[bytes, ...]]:
            scratch.write("index", index)
            found = dict[bytes, tuple[bytes, ...]]()
            for line in plumbing("ls-files", "--stage", "-z", env=env).split(b"\0")[:-1]:
                path = line.partition(b"\t")[2]
                found[path] = (*found.get(path, ()), line)
            return found

        before = entries(base)
        theirs = entries(inner)
        ours = entries(outer)  # last, which leaves the operator's index in the scratch repository
        if before in (ours, theirs):
            return inner if before == ours else outer
        wanted = three_way(before, ours, theirs)
        lines: list[bytes] = []
        for path in (path for path in ours | wanted if ours.get(path) != wanted.get(path)):
            if path in ours:
                lines.append(b"0 " + ours[path][0].split()[1] + b"\t" + path)
            lines += wanted.get(path, ())
        plumbing("update-index", "--no-split-index", "-z", "--index-info", stdin=b"\0".join((*lines, b"")), env=env)
        # With the older time, git looks again at each file that either index could not vouch for.
        return FileContent(Path(folder, "index").read_bytes(), outer.modified_ns)


def _object_format(real: NoFollowFolder) -> str:
    config = next((each / "config" for each in (real.path, *real.path.parents) if (each / "objects").is_dir()), None)
    arguments = ("config", "--file", str(config), "--default", "sha1", "extensions.objectformat")
    return plumbing(*arguments).decode().strip()
