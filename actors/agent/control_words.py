"""Turns the control words of a reply, such as TASK_DONE, into the signals that the rules take."""

import re
from datetime import datetime, tzinfo

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.control_words import (
    ReplyControlWord,
    ResolvedControlWord,
    control_words_in,
    without_control_words,
)
from fleetlog.events.rules.parsing.times import AmbiguousTime, parse_time
from fleetlog.events.text import Text

_MAX_TIME_WORDS = 10


def signals_in(
    reply: str, task: str | None, issue: str | None, now: datetime, zone: tzinfo
) -> tuple[ResolvedControlWord, ...]:
    """Return the signals in a reply about its task or issue. A run with no task has none."""
    found = control_words_in(reply, issue or task, "LINEAR_" if issue else "TASK_") if task else []
    summary = Text.of(shown) if found and (shown := without_control_words(reply)) else None
    return tuple(_signal_of(written, summary, now, zone) for written in found)


def _signal_of(written: ReplyControlWord, summary: Text | None, now: datetime, zone: tzinfo) -> ResolvedControlWord:
    reason = written.detail or f"The run ended with {written.word}, and gave no reason."
    until = None
    if written.word == "TASK_DEFER_UNTIL":
        try:
            until = _leading_time(written.detail, now, zone)
        except Refused as refusal:
            reason = f"TASK_DEFER_UNTIL named no time in the future. {refusal}"
    return ResolvedControlWord(written.word, Text.of(reason), until, written.other, summary)


def _leading_time(detail: str, now: datetime, zone: tzinfo) -> datetime:
    """Parse the longest time that a text starts with, since a reason may follow it."""
    words = detail.split()[:_MAX_TIME_WORDS]
    for count in range(len(words), 0, -1):
        # "friday" is not what "friday at 25:00" meant.
        if re.match(r"at (\d|half|quarter)|\d+:\d", " ".join(words[count:])):
            break
        try:
            return parse_time(" ".join(words[:count]).strip("`*.,;:"), now, zone, "future")
        except AmbiguousTime:
            raise
        except Refused:
            continue
    return parse_time(detail, now, zone, "future")
