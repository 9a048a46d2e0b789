"""Turns the control words of a reply, such as TASK_DONE, into the signals that the rules take."""

from datetime import datetime, tzinfo

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.control_words import ReplyControlWord, ResolvedControlWord, control_words_in
from fleetlog.events.rules.parsing.times import parse_time
from fleetlog.events.text import Text


def signals_in(
    reply: str, task: str | None, issue: str | None, now: datetime, zone: tzinfo
) -> tuple[ResolvedControlWord, ...]:
    """Return the signals in a reply about its task or issue. A run with no task has none."""
    found = control_words_in(reply, issue or task, "LINEAR_" if issue else "TASK_") if task else []
    return tuple(_signal_of(written, now, zone) for written in found)


def _signal_of(written: ReplyControlWord, now: datetime, zone: tzinfo) -> ResolvedControlWord:
    reason = Text.of(written.detail or f"The run ended with {written.word}, and gave no reason.")
    words = written.detail.split()[:6] if written.word == "TASK_DEFER_UNTIL" else []
    for count in range(len(words), 0, -1):  # a reason may follow the time
        try:
            until = parse_time(" ".join(words[:count]).strip("`*.,;"), now, zone, "future")
        except Refused:
            continue
        return ResolvedControlWord(written.word, reason, until)
    return ResolvedControlWord(written.word, reason, other=written.other)
