"""The checkboxes of an issue's Markdown. One in a code block is not a box."""

import re

from fleetlog.events.rules.parsing.markdown import blocks

_BOX = re.compile(r"\[(?:[ \xa0]|(?P<tick>[xX]))\](?:\s+|$)(?P<label>.*)")


def open_boxes(markdown: str) -> dict[int, str]:
    """The label of each open box, by its line."""
    return {line: box["label"] for line, box in _boxes(markdown).items() if not box["tick"]}


def checked(markdown: str, label: str) -> str | None:
    """With the boxes of that label ticked, or else the only one that holds it. None if that changes nothing.

    Ticked boxes are matched too, so that a repeat does not go on to another box.
    """

    def plain(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.casefold()))

    boxes, wanted = _boxes(markdown), plain(label)
    exact = [line for line, box in boxes.items() if plain(box["label"]) == wanted]
    holding = [line for line, box in boxes.items() if wanted in plain(box["label"])]
    found = [line for line in exact or (holding if len(holding) == 1 else []) if not boxes[line]["tick"]]
    if not (wanted and found):
        return None
    lines = re.split(r"\r\n?|\n", markdown)
    for line in found:
        lines[line] = re.sub(r"\[[ \xa0]\]", "[x]", lines[line], count=1)
    return "\n".join(lines)


def _boxes(markdown: str) -> dict[int, re.Match[str]]:
    tokens = blocks(markdown)
    return {
        inline.map[0]: found
        for item, inline in zip(tokens, tokens[2:], strict=False)
        if item.type == "list_item_open" and inline.map and (found := _BOX.match(inline.content))
    }
