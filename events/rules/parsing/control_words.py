"""The control words with which a run says what became of its work, and its mentions of other agents."""

import re
from datetime import datetime
from typing import Literal, cast, get_args

from msgspec import Struct

from fleetlog.events.rules.parsing.markdown import parse_blocks
from fleetlog.events.text import Text

Word = Literal[
    "TASK_DONE",
    "TASK_SKIP",
    "TASK_FAIL",
    "TASK_ERROR",
    "TASK_DEFER_UNTIL",
    "LINEAR_SHIP",
    "LINEAR_SKIP",
    "LINEAR_NOTE",
    "LINEAR_CHECK",
    "LINEAR_BLOCKED",
    "LINEAR_BLOCKED_BY",
]

_MARKS = r"(?:\*\*|__|`)*"
_CONTROL_WORD = re.compile(
    rf" {{0,3}}{_MARKS}(?P<word>{'|'.join(get_args(Word))})(?!_?[^\W_]){_MARKS}(?P<colon>:?){_MARKS}"
    rf"(?:[ \t]+{_MARKS}(?P<id>(?:[A-Z][A-Z0-9]*|t)-\d+)(?![\w-]))?(?P<rest>.*)"
)
_MENTION = re.compile(r"`[^`]*`|(?<![\w/.@])@([\w-]++)(?![/@]|\.\w)", re.ASCII)
_MAX_WORDS = 50


class ReplyControlWord(Struct, frozen=True):
    """A control word, such as TASK_DONE, as it was parsed from a reply."""

    word: Word
    detail: str = ""  # a reason, or a time
    other: str | None = None  # the issue that LINEAR_BLOCKED_BY names


class ResolvedControlWord(Struct, frozen=True):
    """A control word as the rules take it: its reason is a Text, which they cannot read, and its time is parsed."""

    word: Word
    reason: Text
    until: datetime | None = None  # of TASK_DEFER_UNTIL, if that named a time
    other: str | None = None


def lines_of(reply: str) -> list[tuple[str, bool]]:
    """Return each line of a reply, and whether it is in a code block."""
    code = {
        number
        for token in parse_blocks(reply)
        if token.type in ("fence", "code_block") and token.map
        for number in range(*token.map)
    }
    return [(line, number in code) for number, line in enumerate(re.split(r"\r\n?|\n", reply))]


def control_words_in(reply: str, served: str, family: Literal["TASK_", "LINEAR_"]) -> list[ReplyControlWord]:
    """Return the control words that start a line of the reply, outside code blocks, and concern the task `served`."""
    lines = (line for line, is_code in (lines_of(reply) if family in reply else []) if not is_code)
    found = (_control_word(match, served) for line in lines if (match := _CONTROL_WORD.match(line)))
    return [each for each in found if each and each.word.startswith(family)][-_MAX_WORDS:]


def without_control_words(reply: str) -> str:
    """Return a reply for a person to read: without TASK_DONE and the like, but with any words after them."""

    def shown(line: str, is_code: bool) -> str:
        return line if is_code or not (found := _CONTROL_WORD.match(line)) else found["rest"].lstrip("*_`:.,-–— \t")

    return "\n".join(shown(*each) for each in lines_of(reply)).strip()


def _control_word(match: re.Match[str], served: str) -> ReplyControlWord | None:
    word = cast(Word, match["word"])
    rest = match["rest"]
    named = (match["id"] or "").upper()
    if not named and (lower := re.match(rf"\s+{re.escape(served)}(?![\w-])", rest, re.IGNORECASE)):
        named = served.upper()
        rest = rest[lower.end() :]
    detail = rest.lstrip("*_`:.,-–— \t").strip()
    if match[0].lstrip().startswith(("*", "_", "`")):
        detail = detail.rstrip("*_` \t")
    if word == "LINEAR_BLOCKED_BY":
        return ReplyControlWord(word, detail, named) if named not in ("", served.upper()) else None
    if named not in ("", served.upper()) or (word in ("LINEAR_NOTE", "LINEAR_CHECK") and not detail):
        return None
    # With no id, "TASK_DONE is what I would say" is a sentence. A failure or a question counts however it is put.
    is_prose = not named and not match["colon"] and re.match(r"\s*\w", rest)
    return None if is_prose and word.endswith(("DONE", "SHIP", "SKIP")) else ReplyControlWord(word, detail)


def mentions_in(text: str) -> list[str]:
    """Return each @name, in lower case, that is not quoted, in code, or a part of an address."""
    prose = (line for line, is_code in (lines_of(text) if "@" in text else []) if not is_code)
    found = (name for line in prose if not line.lstrip().startswith(">") for name in _MENTION.findall(line))
    return list(dict.fromkeys(name.lower().rstrip("-") for name in found if name))
