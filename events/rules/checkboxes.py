"""The checkboxes of an issue's Markdown. One in a code block is not a box."""

import re

from markdown_it import MarkdownIt

_BLOCKS = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["inline", "html_block", "reference"])
_OPEN = re.compile(r"\[[ \xa0]\](?:\s+|$)(?P<label>.*)")


def open_boxes(markdown: str) -> dict[int, str]:
    """The label of each open box, by its line."""
    tokens = _BLOCKS.parse(markdown)
    return {
        inline.map[0]: found["label"]
        for item, inline in zip(tokens, tokens[2:], strict=False)
        if item.type == "list_item_open" and inline.map and (found := _OPEN.match(inline.content))
    }


def checked(markdown: str, label: str) -> str | None:
    """With the open box of that label ticked, or else the only one that holds it. None if there is no such box."""

    def plain(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.casefold()))

    boxes = {line: plain(text) for line, text in open_boxes(markdown).items()}
    exact = [line for line, text in boxes.items() if text == plain(label)]
    if not plain(label) or len(found := exact[:1] or [n for n, text in boxes.items() if plain(label) in text]) != 1:
        return None
    lines = re.split(r"\r\n?|\n", markdown)
    lines[found[0]] = re.sub(r"\[[ \xa0]\]", "[x]", lines[found[0]], count=1)
    return "\n".join(lines)
