"""Lengths of time, as people write them: `30s`, `1h30m`, `45 minutes`, `an hour and a half`."""

import re
from datetime import timedelta
from typing import Self

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_UNITS = {
    "y": "y|yrs?|years?",
    "q": "quarters?",
    "mo": "mos?|months?",
    "w": "w|wks?|weeks?",
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "m": "m|mins?|minutes?",
    "s": "s|secs?|seconds?",
    "ms": "ms|milliseconds?",
}
_PART = re.compile(
    r"(?P<count>\d{1,9}(?:\.\d{1,9})?) ?"
    rf"(?:{'|'.join(f'(?P<{unit}>{names})' for unit, names in _UNITS.items())})(?![a-z])"
    r"(?:,? ?(?:and )?(?=\d)|$)"
)
_COUNTS = {
    **dict(zip(("one", "two", "three", "four", "five", "six", "seven", "eight", "nine"), range(1, 10), strict=True)),
    "ten": 10,
    "eleven": 11,
    "twelve": 12,
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "forty": 40,
    "fifty": 50,
    "sixty": 60,
    "ninety": 90,
    "a": 1,
    "an": 1,
}
_SPELLINGS = {
    r"\b(?:1 )?half (?:1 )?": "0.5 ",
    r"\b(?:1 )?quarter (?:of )?1 hour": "15m",
    r"\b([2-9])0[ -]([1-9]) ": r"\1\2 ",
    r"^(\d{1,9}) and 0\.5 ": r"\1.5 ",
    r"^(\d{1,9}) ?([a-z]+) and 1 half$": r"\1.5 \2",
    r"^1 fortnight$": "2w",
}
_LONGEST_S = 100 * 365 * 86_400


def months_and_seconds(written: str) -> tuple[int, float] | None:
    """Parse a length into its months, which vary, and its seconds. None unless every word is understood."""
    text = re.sub(r"\b[a-z]+", lambda word: str(_COUNTS.get(word[0], word[0])), " ".join(written.lower().split()))
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text)
    if not text or _PART.sub("", text):
        return None
    parts = [(float(part["count"]), str(part.lastgroup)) for part in _PART.finditer(text)]
    months = sum(count * _MONTHS.get(unit, 0) for count, unit in parts)
    seconds = sum(count * _SECONDS.get(unit, 0) for count, unit in parts)
    return None if months % 1 else (int(months), seconds)


def comma_readings(written: str) -> str | None:
    """Name the two readings of a length such as `1,5h`, or return None if the text is not of that kind."""
    found = re.fullmatch(r"(\D*)(\d+),(\d+)(\D+)", written)
    if not found or not months_and_seconds(f"1{found[4].removesuffix(' ago')}"):
        return None
    return f"{written.replace(',', '.')} or {written.replace(',', '')}"


class Duration(timedelta):
    """A `timedelta` that is parsed from and printed as text such as `1h30m`."""

    @classmethod
    def parse(cls, written: object) -> Self:
        text = str(written)
        if choices := comma_readings(text):
            raise ValueError(f'"{written}" is ambiguous: it could be {choices}. Write the one that you mean')
        if not (length := months_and_seconds(text)):
            raise ValueError(f'"{written}" is not a duration. Write a number and a unit, such as 30s, 5m or 2 hours')
        months, seconds = length
        if months:
            raise ValueError(f'"{written}" has no fixed length. Write it in days, such as {months * 30}d')
        if seconds > _LONGEST_S:
            raise ValueError(f'"{written}" is longer than 100 years. Write a shorter duration')
        return cls(seconds=seconds)

    def __str__(self) -> str:
        left_ms = self // timedelta(milliseconds=1)
        parts = []
        for unit in ("d", "h", "m", "s", "ms"):
            count, left_ms = divmod(left_ms, round(_SECONDS[unit] * 1000))
            if count:
                parts.append(f"{count}{unit}")
        return "".join(parts) or "0s"


def format_duration(length: timedelta) -> str:
    """Format a length of time for a sentence: to the second under an hour, otherwise to the minute."""
    step = 1 if length < timedelta(hours=1) else 60
    return str(Duration(seconds=round(length.total_seconds() / step) * step))
