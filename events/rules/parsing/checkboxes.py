"""The checkboxes of an issue's Markdown. One in a code block is not a box."""

import re

from fleetlog.events.rules.parsing.markdown import parse_blocks

_BOX = re.compile(r"\[(?:[ \xa0]|(?P<tick>[xX]))\](?:\s+|$)(?P<label>.*)")


def open_boxes(markdown: str) -> dict[int, str]:
    """Return the label of each unticked box, by line number."""
    return {line: box["label"] for line, box in _boxes(markdown).items() if not box["tick"]}


def tick_box(markdown: str, label: str) -> str | None:
    """Return the Markdown with a label's boxes ticked, or None if that changes nothing.

    With no exact match, the only box that contains the label is ticked. Ticked boxes are matched too, so that a
    repeated call does not go on to another box.
    """

    def plain(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.casefold()))

    boxes = _boxes(markdown)
    wanted = plain(label)
    exact = [line for line, box in boxes.items() if plain(box["label"]) == wanted]
    partial = [line for line, box in boxes.items() if wanted in plain(box["label"])]
    matches = exact or (partial if len(partial) == 1 else [])
    found = [line for line in matches if not boxes[line]["tick"]]
    if not (wanted and found):
        return None
    lines = re.split(r"\r\n?|\n", markdown)
    for line in found:
        lines[line] = re.sub(r"\[[ \xa0]\]", "[x]", lines[line], count=1)
    return "\n".join(lines)


def _boxes(markdown: str) -> dict[int, re.Match[str]]:
    tokens = parse_blocks(markdown)
    return {
        inline.map[0]: found
        for item, inline in zip(tokens, tokens[2:], strict=False)
        if item.type == "list_item_open" and inline.map and (found := _BOX.match(inline.content))
    }
