"""The search terms of a text: without case or accents, and one a character in scripts that use no spaces."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

MAX_TERM_LENGTH = 64

# Thai and Lao, Myanmar, Khmer, kana, Chinese characters, Korean syllables, half-width kana, and emoji.
_SINGLE = (
    "\u0e01-\u0edf\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3131-\u318e\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af\u2600-\u27bf\U0001f300-\U0001faff"
)
_JAMO = "\u1100-\u11ff"
_ACCENTS = "\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u05c1\u05c2\u05c7\u0610-\u061a\u064b-\u065f"
_INDIC = "\u0900-\u0963\u0966-\u0df3"
# Compiled on first use, since that takes long and most text is ASCII.
_TERM = (
    f"[{_SINGLE}][\u3099\u309a\uff9e\uff9f]?"
    "|[\u1100-\u115f][\u1160-\u11ff]*"
    f"|(?:[^\\W_{_SINGLE}{_JAMO}]+|[{_ACCENTS}{_INDIC}])++"
)
_ASCII_TERM = re.compile(r"[a-z0-9]+")
_ASCII_FOLDED = re.sub(rb"[^a-z0-9]", b" ", bytes(range(256)).lower())
_ACCENT = re.compile(f"[{_ACCENTS} ]")
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "œ": "oe", "æ": "ae", "þ": "th"})


def terms(text: str) -> list[str]:
    """Split a text into its search terms."""
    if text.isascii():
        found = text.encode().translate(_ASCII_FOLDED).decode().split()  # several times faster than the pattern
        is_short = max(map(len, found), default=0) <= MAX_TERM_LENGTH
        return found if is_short else [term[:MAX_TERM_LENGTH] for term in found]
    return [term for term in map(_fold, re.findall(_TERM, text)) if term]


def terms_with_spans(text: str) -> Iterator[tuple[str, int, int]]:
    """Return each term of a text, with the offsets at which it starts and ends."""
    if text.isascii():
        return ((found[0][:MAX_TERM_LENGTH], *found.span()) for found in _ASCII_TERM.finditer(text.lower()))
    return ((term, *found.span()) for found in re.finditer(_TERM, text) if (term := _fold(found[0])))


def _fold(word: str) -> str:
    return _folded(word[: MAX_TERM_LENGTH * 4])


@lru_cache(maxsize=2**16)
def _folded(word: str) -> str:
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold()))
    return unicodedata.normalize("NFC", bare).translate(_LETTERS)[:MAX_TERM_LENGTH]
