"""Reminders as people type them: `me in 50 minutes to call the bank`, `water the plants every monday at 9`."""

import re
from collections.abc import Iterable
from datetime import datetime, tzinfo
from itertools import pairwise

from msgspec import Struct

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.repeats import parse_repeat
from fleetlog.events.rules.parsing.times import AmbiguousTime, parse_time

MOST_TIME_WORDS = 12
_REPEATING = re.compile(r"\b(?:every\w*|each|\w+ly|(?:week|work|mon|tues|wednes|thurs|fri|satur|sun)days|weekends)\b")
# The parsers read these at the edge of a time, but here they belong to the text.
_NO_TIME = re.compile(
    r"\d+|(?:for|since|until|till|the(?! day after)|of|and|on every|on each) .*|.* (?:the|of|on|and|each|every)"
)
# In "prepare for monday", the day is what the reminder is about.
_BEFORE_A_SUBJECT = ("for", "about", "of", "since", "until", "till", "from", "by", "before")
# After a time, these words qualify it: "every hour until friday", "at 10 to 5 to leave".
_MORE_OF_THE_TIME = re.compile(r"\s+(?:(?:until|till|except|and|or)\b|to \d+ to\b)", re.IGNORECASE)
_EXAMPLE = "/remind in 50 minutes to call the bank"


class TypedReminder(Struct, frozen=True):
    """A reminder's text, and its time or its repeat in words."""

    text: str
    when: str | None = None
    repeat: str | None = None


def split_reminder(typed: str, now: datetime, zone: tzinfo) -> TypedReminder:
    """Take the time from the start or the end of a sentence. Refuses one with no time, or with two."""
    typed = re.sub(r"(?i)^me\b,?\s*", "", typed.strip())
    words = list(re.finditer(r"\S+", typed))

    def first_time(phrases: Iterable[str]) -> str:
        return next((phrase for phrase in phrases if read_timing(phrase, now, zone)), "")

    first = first_time(typed[: word.end()] for word in reversed(words[:MOST_TIME_WORDS]))
    text = typed[len(first) :]
    if first and not first.endswith(":") and _MORE_OF_THE_TIME.match(text):
        raise AmbiguousTime(f"Only {first!r} can be read as its time. Give one time or one repeat: {_EXAMPLE}")
    is_set_off = bool(first) and (first.endswith((":", ",")) or text.lower().split()[:1] == ["to"])
    rest = [word for word in words if word.start() >= len(first)]
    endings = [typed[word.start() :] for before, word in pairwise(rest) if not is_a_subject(before[0], word[0])]
    endings = endings[-MOST_TIME_WORDS:]
    # "Tomorrow call the bank at 9" names one time, in two parts.
    clock = next((each for each in endings if each.lower().startswith("at ")), "")
    has_own_day = first and clock and not is_set_off and first_time(endings[: endings.index(clock)])
    if first and clock and not has_own_day and read_timing(phrase := f"{_bare(first)} {clock}", now, zone):
        last = clock
    else:
        last = "" if is_set_off else first_time(endings)
        phrase = first or last
        if first and last:
            raise AmbiguousTime(f"The time could be {first!r} or {last!r}. Put it first, and then `to`: {_EXAMPLE}")
    if not (reading := read_timing(phrase, now, zone)):
        raise Refused(f"That has no time at its start or its end. Write one, as in: {_EXAMPLE}")
    text = re.sub(r"(?i)^(?:to|[-–—:])(?:\s+|$)", "", text.removesuffix(last).strip()).rstrip(", ")
    if not text:
        raise Refused(f"Say what to remind you of, as in: {_EXAMPLE}")
    return TypedReminder(text, reading.when, reading.repeat)


def is_a_subject(before: str, word: str) -> bool:
    """Say whether the word before makes a word part of the text, as in "enjoy the sun" but not "pay the 15th"."""
    return before.lower() in _BEFORE_A_SUBJECT or (before.lower() == "the" and not word[0].isdigit())


def _bare(phrase: str) -> str:
    return " ".join(phrase.lower().rstrip(".,:!?").split()).removesuffix(" please").rstrip(",")


def read_timing(typed: str, now: datetime, zone: tzinfo) -> TypedReminder | None:
    """Read words as a time or as a repeat, or return None. Raises Refused if they are ambiguous."""
    if not (phrase := _bare(typed)) or _NO_TIME.fullmatch(phrase):
        return None
    if _REPEATING.search(phrase) and parse_repeat(phrase):
        return TypedReminder("", repeat=phrase)
    try:
        parse_time(phrase, now, zone, "future")
    except AmbiguousTime:
        raise
    except Refused:
        return None
    return TypedReminder("", when=phrase)
