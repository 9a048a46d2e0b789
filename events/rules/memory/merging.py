"""A three-way merge of two edits of one note. It never fails: where both sides wrote, both versions stay."""

from difflib import SequenceMatcher


def merge_edits(base: str, ours: str, theirs: str) -> str:
    """Merge two edits of `base` line by line."""
    if base == theirs or ours == theirs:
        return ours
    if base == ours:
        return theirs
    old = base.splitlines()
    our_cuts, our_lines = _edits(old, ours)
    their_cuts, their_lines = _edits(old, theirs)
    lines: list[str] = []
    for index in range(len(old) + 1):
        first, second = their_lines.get(index, []), our_lines.get(index, [])
        if _contains(first, second):
            lines += first
        elif _contains(second, first):
            lines += second
        else:
            lines += first + second
        if index < len(old) and index not in our_cuts and index not in their_cuts:
            lines.append(old[index])
    return "".join(f"{line}\n" for line in lines)


def edits_clash(base: str, ours: str, theirs: str) -> bool:
    """Return whether both sides rewrote the same line, so that a merge would keep two versions of it."""
    old = base.splitlines()
    our_cuts, our_lines = _edits(old, ours)
    their_cuts, _ = _edits(old, theirs)
    return any(not _contains(theirs.splitlines(), our_lines.get(index, [])) for index in our_cuts & their_cuts)


def _contains(lines: list[str], part: list[str]) -> bool:
    return not part or "\n{}\n".format("\n".join(part)) in "\n{}\n".format("\n".join(lines))


def _edits(old: list[str], text: str) -> tuple[set[int], dict[int, list[str]]]:
    """Return the indexes of the old lines that are gone, and the new lines that come before each old one."""
    new = text.splitlines()
    cuts: set[int] = set()
    added: dict[int, list[str]] = {}
    for kind, start, stop, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            cuts.update(range(start, stop))
            added[start] = new[first:last]
    return cuts, added
