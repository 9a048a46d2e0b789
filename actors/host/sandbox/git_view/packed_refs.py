"""Keeping `packed-refs` the same in a view and in the real git directory.

Loose refs are shared, and `git gc` outside removes them a moment before the view has their packed values. A commit made
in that moment would build on an older one. So in the view, a checked-out branch is packed with an id that names no
object, and its loose file is put back whenever git removes it. In between, git fails where it would have gone wrong.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.sandbox.git_view.merges import OBJECT_ID, REF_NAME, three_way
from fleetlog.actors.host.sandbox.git_view.tree import FileContent, GitFileBusy, NoFollowFolder

Refs = dict[bytes, bytes]  # each ref's lines, by its name

NAME = "packed-refs"
_HEADER = re.compile(rb"(# pack-refs with:[^\n]*\n)?")
_PLAIN_HEADER = b"# pack-refs with: sorted \n"  # which leaves it to git to peel tags
_ENTRY = re.compile(OBJECT_ID + rb" (" + REF_NAME + rb")\n(?:\^" + OBJECT_ID + rb"\n)?")
_ON_A_BRANCH = re.compile(rb"ref: (" + REF_NAME + rb")\n?")
_NO_OBJECT = b"f" * 40


class PackedRefsMirror:
    """The mirror of `packed-refs`, which merges both sides ref by ref.

    `checkouts` are the view's git directories that share these refs.
    """

    def __init__(
        self, real: NoFollowFolder, view: NoFollowFolder, base: NoFollowFolder, checkouts: Sequence[NoFollowFolder]
    ) -> None:
        self._real = real
        self._view = view
        self._base = base
        self._checkouts = checkouts
        self._synced_branches: dict[bytes, int] = {}

    def folders(self) -> set[Path]:
        """Return the folders that hold the loose files of the checked-out branches."""
        return {(self._real.path / _path(ref)).parent for ref in self._synced_branches}

    def is_due(self) -> bool:
        """Whether another branch is checked out than at the last sync, or one has lost or gained its loose file."""
        return self._branches() != self._synced_branches

    def sync(self, *, outward: bool, inward: bool) -> None:
        """Copy changes `outward` to the real file and `inward` to the view's. Raises GitFileBusy."""
        agreed, original, copy = (tree.read(NAME) for tree in (self._base, self._real, self._view))
        base, outer, shown = _refs(agreed), _refs(original), _refs(copy)
        inner = base
        if outward and copy and len(_header(copy)) + sum(map(len, shown.values())) == len(copy.content):
            meant = ((ref, base.get(ref) if lines.startswith(_NO_OBJECT) else lines) for ref, lines in shown.items())
            inner = {ref: lines for ref, lines in meant if lines}
        if (wanted := three_way(base, outer, inner)) != outer:
            fresh = _rendered(_header(copy) if _header(original) in (b"", _header(copy)) else _PLAIN_HEADER, wanted)
            self._real.replace(NAME, original, fresh)
            original = fresh
            agreed = _rendered(b"", inner)
            self._base.write(NAME, agreed)
        if not inward:
            return
        branches = self._branches() if outward else {}
        for ref in (ref for ref, length in branches.items() if not length and ref in wanted):
            branches[ref] = self._unpack(ref, wanted[ref].split()[0], original, copy)
        placeholders = {ref: b"f" * length + b" " + ref + b"\n" for ref, length in branches.items() if length}
        if wanted | placeholders != shown:
            self._view.replace(NAME, copy, _rendered(_header(original) or _PLAIN_HEADER, wanted | placeholders))
        if agreed != original:
            self._base.write(NAME, original)
        self._synced_branches = branches

    def _branches(self) -> dict[bytes, int]:
        """Return each checked-out branch, with the length of the id in its loose file, or 0 if it has none."""
        found = dict[bytes, int]()
        for checkout in self._checkouts:
            with suppress(OSError):
                if (head := checkout.read("HEAD")) and (branch := _ON_A_BRANCH.fullmatch(head.content)):
                    loose = self._real.read(_path(branch[1]))
                    value = loose and re.match(OBJECT_ID + rb"$", loose.content)
                    if value or not loose:  # and not a symbolic ref, which is never packed
                        found[branch[1]] = len(value[0]) if value else 0
        return found

    def _unpack(self, ref: bytes, value: bytes, original: FileContent | None, copy: FileContent | None) -> int:
        """Write a packed branch's loose file, unless git has changed or deleted the branch meanwhile."""
        with suppress(OSError), self._real.locked(_path(ref)):
            if self._real.read(_path(ref)) or (self._real.read(NAME), self._view.read(NAME)) != (original, copy):
                raise GitFileBusy(NAME)
            self._real.write(_path(ref), FileContent(value + b"\n"))
            return len(value)
        return 0


def _path(ref: bytes) -> str:
    return ref.decode(errors="surrogateescape")


def _header(file: FileContent | None) -> bytes:
    return found[0] if file and (found := _HEADER.match(file.content)) else b""


def _refs(file: FileContent | None) -> Refs:
    return {each[1]: each[0] for each in _ENTRY.finditer(file.content)} if file else {}


def _rendered(header: bytes, refs: Refs) -> FileContent:
    return FileContent(header + b"".join(refs[ref] for ref in sorted(refs)))
