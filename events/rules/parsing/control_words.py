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
_EMOJI = "[\\u200d\\u23e9-\\u23fa\\u2600-\\u2757\\u2b50\\ufe0f\\U0001f300-\\U0001faff]"
_DECORATION = re.compile(rf"(?:[*_`#.!\s]|{_EMOJI})*+")
_CONTROL_WORD = re.compile(
    rf" {{0,3}}(?:#{{1,6}}[ \t]++)?(?P<lead>(?:\*\*|__|`|{_EMOJI}[ \t]*+)*+)"
    rf"(?P<word>{'|'.join(get_args(Word))})(?!_?[^\W_]){_MARKS}(?P<colon>:?){_MARKS}"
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
    summary: Text | None = None  # the reply that it came in, without its control words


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
    shown: list[str] = []
    is_after_gap = False
    for line, is_code in lines_of(reply):
        found = None if is_code else _CONTROL_WORD.match(line)
        if found and not _is_prose(found):
            detail = _detail(found, found["rest"])
            shown += [detail] if detail else []
            is_after_gap = not (detail or (shown and shown[-1]))
        elif line or not is_after_gap:  # a word that stood alone takes its empty line along
            shown.append(line)
            is_after_gap = False
    return "\n".join(shown).strip()


def _control_word(match: re.Match[str], served: str) -> ReplyControlWord | None:
    word = cast(Word, match["word"])
    rest = match["rest"]
    named = (match["id"] or "").upper()
    if not named and (lower := re.match(rf"\s+{re.escape(served)}(?![\w-])", rest, re.IGNORECASE)):
        named = served.upper()
        rest = rest[lower.end() :]
    detail = _detail(match, rest)
    if word == "LINEAR_BLOCKED_BY":
        return ReplyControlWord(word, detail, named) if named not in ("", served.upper()) else None
    if named not in ("", served.upper()) or (word in ("LINEAR_NOTE", "LINEAR_CHECK") and not detail):
        return None
    return None if not named and _is_prose(match) else ReplyControlWord(word, detail)


def _is_prose(match: re.Match[str]) -> bool:
    """Return whether a line is a sentence, such as "TASK_DONE is what I would say".

    A failure or a question counts however it is put.
    """
    goes_on = not (match["id"] or match["colon"]) and re.match(r"\s*\w", match["rest"])
    return bool(goes_on) and match["word"].endswith(("DONE", "SHIP", "SKIP"))


def _detail(match: re.Match[str], rest: str) -> str:
    """Return the words after a control word, without the marks around them."""
    detail = rest.lstrip("*_`:.,-–— \t").strip()
    if _DECORATION.fullmatch(detail):
        return ""
    is_still_open = re.search(r"[*_`]", match["lead"]) and not re.search(
        r"[*`]|__", match[0][match.end("word") : match.start("rest")] + rest[:1]
    )
    return detail.rstrip("*_` \t") if is_still_open else detail


def mentions_in(text: str) -> list[str]:
    """Return each @name, in lower case, that is not quoted, in code, or a part of an address."""
    prose = (line for line, is_code in (lines_of(text) if "@" in text else []) if not is_code)
    found = (name for line in prose if not line.lstrip().startswith(">") for name in _MENTION.findall(line))
    return list(dict.fromkeys(name.lower().rstrip("-") for name in found if name))
