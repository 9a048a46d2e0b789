"""The control words with which a run says what became of its work."""

import re
from typing import Literal, cast

from markdown_it import MarkdownIt
from msgspec import Struct

Word = Literal["TASK_DONE", "TASK_SKIP", "TASK_FAIL", "TASK_ERROR", "TASK_DEFER_UNTIL"]

_MARKS = r"(?:\*\*|__|`)*"
_SIGNAL = re.compile(
    rf" {{0,3}}{_MARKS}(?P<word>TASK_(?:DONE|SKIP|FAIL|ERROR|DEFER_UNTIL)){_MARKS}"
    rf"(?:\.?\s*$|:?{_MARKS}[ \t]+{_MARKS}(?P<id>[A-Za-z]+-\d+)(?![\w-])(?P<rest>.*))"
)
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "html_block", "reference", "lheading"])


class Signal(Struct, frozen=True):
    word: Word
    detail: str = ""  # a reason, or a time


def signal_in(reply: str, served: str) -> Signal | None:
    """The last control word that starts a line of the reply, outside any code block, and names the work served."""
    lines = re.split(r"\r\n?|\n", reply)
    found = {number: match for number, line in enumerate(lines) if (match := _SIGNAL.match(line))}
    for token in _BLOCKS.parse(reply) if found else ():
        if token.type in ("fence", "code_block") and token.map:
            for number in range(*token.map):
                found.pop(number, None)
    for match in reversed(found.values()):
        if (match["id"] or served).upper() == served.upper():
            return Signal(cast(Word, match["word"]), (match["rest"] or "").lstrip("*_`:.,-–— \t").rstrip("*_` \t"))
    return None
