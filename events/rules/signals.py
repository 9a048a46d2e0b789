"""The control words with which a run says what became of its work, and its mentions of other agents."""

import re
from typing import Literal, cast

from markdown_it import MarkdownIt
from msgspec import Struct

Word = Literal["TASK_DONE", "TASK_SKIP", "TASK_FAIL", "TASK_ERROR", "TASK_DEFER_UNTIL"]

_MARKS = r"(?:\*\*|__|`)*"
_SIGNAL = re.compile(
    rf" {{0,3}}{_MARKS}(?P<word>TASK_(?:DONE|SKIP|FAIL|ERROR|DEFER_UNTIL))(?!_?[^\W_]){_MARKS}(?P<colon>:?){_MARKS}"
    rf"(?:[ \t]+{_MARKS}(?P<id>(?:[A-Z]+|t)-\d+)(?![\w-]))?(?P<rest>.*)"
)
_MENTION = re.compile(r"`[^`]*`|(?<![\w/.@])@([\w-]++)(?![/@]|\.\w)", re.ASCII)
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "html_block", "reference", "lheading"])


class Signal(Struct, frozen=True):
    word: Word
    detail: str = ""  # a reason, or a time


def lines_of(reply: str) -> list[tuple[str, bool]]:
    """Each line, and whether it is in a code block."""
    code = {
        number
        for token in _BLOCKS.parse(reply)
        if token.type in ("fence", "code_block") and token.map
        for number in range(*token.map)
    }
    return [(line, number in code) for number, line in enumerate(re.split(r"\r\n?|\n", reply))]


def signal_in(reply: str, served: str) -> Signal | None:
    """The last control word that starts a line of the reply, outside any code block, and names the work served."""
    for line, is_code in reversed(lines_of(reply) if "TASK_" in reply else []):
        if is_code or not (match := _SIGNAL.match(line)) or (match["id"] or served).upper() != served.upper():
            continue
        # With no id, "TASK_DONE is what I would say" is a sentence. A failure counts however it is put.
        is_prose = not match["id"] and not match["colon"] and re.match(r"\s*\w", match["rest"])
        if not is_prose or match["word"] not in ("TASK_DONE", "TASK_SKIP"):
            return Signal(cast(Word, match["word"]), match["rest"].lstrip("*_`:.,-–— \t").rstrip("*_` \t"))
    return None


def mentions_in(text: str) -> list[str]:
    """Each @name, in lower case, that is not quoted, in code, or a part of an address."""
    prose = (line for line, is_code in (lines_of(text) if "@" in text else []) if not is_code)
    found = (name for line in prose if not line.lstrip().startswith(">") for name in _MENTION.findall(line))
    return list(dict.fromkeys(name.lower().rstrip("-") for name in found if name))
