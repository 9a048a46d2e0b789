"""The control words of a reply, as the rules take them."""

from datetime import datetime, tzinfo

from fleetlog.events.errors import Refused
from fleetlog.events.rules.signals import Said, Signal, signals_in
from fleetlog.events.rules.times import parse_time
from fleetlog.events.text import Text


def words_in(reply: str, task: str | None, issue: str | None, now: datetime, zone: tzinfo) -> tuple[Said, ...]:
    signals = signals_in(reply, issue or task, "LINEAR_" if issue else "TASK_") if task else []
    return tuple(_said(signal, now, zone) for signal in signals)


def _said(signal: Signal, now: datetime, zone: tzinfo) -> Said:
    reason = Text.of(signal.detail or f"The run ended with {signal.word}, and gave no reason.")
    words = signal.detail.split()[:6] if signal.word == "TASK_DEFER_UNTIL" else []
    for count in range(len(words), 0, -1):  # a reason may follow the time
        try:
            return Said(signal.word, reason, parse_time(" ".join(words[:count]).strip("`*.,;"), now, zone, "future"))
        except Refused:
            continue
    return Said(signal.word, reason, other=signal.other)
