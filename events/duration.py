"""Lengths of time, as people write them: `30s`, `5m`, `1h30m`."""

import re
from datetime import timedelta
from typing import Self

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *(ms|[wdhms]) *")
_LONGEST_S = 100 * 365 * 86_400


class Duration(timedelta):
    """A `timedelta` that is parsed from and printed as text such as `1h30m`."""

    @classmethod
    def parse(cls, written: object) -> Self:
        lowered = str(written).strip().lower()
        if not lowered or _PART.sub("", lowered):
            raise ValueError(f'"{written}" is not a duration. Write a number and a unit, such as 30s, 5m or 2h')
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(lowered))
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
