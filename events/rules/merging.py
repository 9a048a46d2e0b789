"""Two edits of one note, as one. There is no conflict: where both wrote, both stay."""

from difflib import SequenceMatcher


def merged(base: str, ours: str, theirs: str) -> str:
    if base == theirs or ours == theirs:
        return ours
    if base == ours:
        return theirs
    old = base.splitlines()
    (our_cuts, our_lines), (their_cuts, their_lines) = _edits(old, ours), _edits(old, theirs)
    lines: list[str] = []
    for index in range(len(old) + 1):
        first = their_lines.get(index, [])
        said = set(filter(str.strip, first))
        second = our_lines.get(index, [])
        lines += first + ([] if second == first else [line for line in second if line not in said])
        if index < len(old) and index not in our_cuts and index not in their_cuts:
            lines.append(old[index])
    return "".join(f"{line}\n" for line in lines)


def _edits(old: list[str], text: str) -> tuple[set[int], dict[int, list[str]]]:
    """The old lines that are gone, and the new lines that stand before each old one."""
    new, cuts, added = text.splitlines(), set[int](), dict[int, list[str]]()
    for kind, start, stop, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            cuts.update(range(start, stop))
            added[start] = new[first:last]
    return cuts, added
