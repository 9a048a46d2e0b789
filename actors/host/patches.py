"""Reading a diff, and finding the lines that it added in a later version of the file."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from msgspec import Struct, field

_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
_WIDEST_GAP = 200


class DiffHunk(Struct):
    """The lines of one hunk as they are after it, and which of them it added."""

    start: int  # the index of its first line in the file
    lines: list[str] = field(default_factory=list)
    added: set[int] = field(default_factory=set)


class FilePatch(Struct):
    """One file's part of a diff."""

    path: str = ""
    renamed_from: str | None = None
    hunks: list[DiffHunk] = field(default_factory=list)


def parse_diff(diff: str) -> Iterator[FilePatch]:
    for section in re.split(r"(?m)^diff --git .*\n", diff)[1:]:
        patch = FilePatch()
        for line in section.split("\n"):
            if found := _HUNK.match(line):
                patch.hunks.append(DiffHunk(int(found[1]) - 1))
            elif patch.hunks:
                if line[:1] == "+":
                    patch.hunks[-1].added.add(len(patch.hunks[-1].lines))
                if line[:1] in ("+", " "):
                    patch.hunks[-1].lines.append(line[1:].removesuffix("\r"))
            elif line.startswith("+++ "):
                patch.path = unquoted(line[4:].removesuffix("\t")).removeprefix("b/")
            elif line.startswith("rename to "):
                patch.path = unquoted(line.removeprefix("rename to "))
            elif line.startswith("rename from "):
                patch.renamed_from = unquoted(line.removeprefix("rename from "))
        yield patch


def unquoted(path: str) -> str:
    """Return a path that git has printed, without the quotes that it puts around one with odd characters."""
    if not path.startswith('"'):
        return path
    return codecs.decode(path[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


class LineFinder:
    """The lines of a file, in which those of earlier patches are looked for."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._places: dict[str, list[int]] = defaultdict(list)
        for index, line in enumerate(lines):
            self._places[line].append(index)

    def added_by(self, patch: FilePatch) -> set[int]:
        """Return the indexes of the lines that a patch added, wherever they have moved since.

        The longest stretches of equal lines are paired first, and among those the nearest. Then what lies between two
        pairs is compared, as a diff would.
        """
        stretches = (
            (-length, abs(hunk.start + offset - index), number, offset, index)
            for number, hunk in enumerate(patch.hunks)
            for offset, index, length in self._stretches(hunk)
        )
        pairs: list[dict[int, int]] = [{} for _ in patch.hunks]
        taken: set[int] = set()
        for length, _, number, offset, index in sorted(stretches):
            for step in range(-length):
                if offset + step not in pairs[number] and index + step not in taken:
                    pairs[number][offset + step] = index + step
                    taken.add(index + step)
        added: set[int] = set()
        for hunk, paired in zip(patch.hunks, pairs, strict=True):
            between = {offset: index for offset, index in self._between(hunk, paired) if index not in taken}
            added.update(index for offset, index in (paired | between).items() if offset in hunk.added)
        return added

    def _between(self, hunk: DiffHunk, paired: dict[int, int]) -> Iterator[tuple[int, int]]:
        """Yield the offset and the index of each pair of equal lines in the gaps around those that are paired."""
        if not (anchors := sorted(paired.items())):
            return
        (first, first_index), (last, last_index) = anchors[0], anchors[-1]
        end = len(hunk.lines)
        edges = [(-1, max(first_index - first, 0) - 1), *anchors, (end, last_index + end - last)]
        for (offset, index), (next_offset, next_index) in pairwise(edges):
            if next_offset - offset > 1 and 1 < next_index - index <= _WIDEST_GAP:
                ours, theirs = hunk.lines[offset + 1 : next_offset], self._lines[index + 1 : next_index]
                for a, b, size in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks():
                    yield from ((offset + 1 + a + step, index + 1 + b + step) for step in range(size))

    def _stretches(self, hunk: DiffHunk) -> Iterator[tuple[int, int, int]]:
        """Yield each stretch of a hunk that the file has too: its offset in the hunk, its index, and its length.

        Blank lines and brackets prove nothing by themselves, nor does a single line that the file has twice.
        """
        ours, theirs = hunk.lines, self._lines
        ends: dict[int, int] = {}  # of the latest stretch at each distance
        for offset, line in enumerate(ours):
            places = self._places.get(line, ()) if any(map(str.isalnum, line)) else ()
            for index in places:
                if ends.get(shift := index - offset, -1) > offset:
                    continue
                start, end = offset, offset + 1
                while start and start + shift and ours[start - 1] == theirs[start + shift - 1]:
                    start -= 1
                while end < len(ours) and end + shift < len(theirs) and ours[end] == theirs[end + shift]:
                    end += 1
                ends[shift] = end
                if end - start > 1 or len(places) == 1:
                    yield start, start + shift, end - start
