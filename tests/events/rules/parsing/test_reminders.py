"""Reminders as people type them."""

from datetime import UTC, datetime

import pytest

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.reminders import TypedReminder, split_reminder

NOW = datetime(2027, 1, 5, 14, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "text", "when", "repeat"),
    [
        ("in 50 minutes call the bank", "call the bank", "in 50 minutes", None),
        ("me in 50 minutes to call the Bank", "call the Bank", "in 50 minutes", None),
        ("me to call the bank tomorrow at 9.", "call the bank", "tomorrow at 9", None),
        ("tomorrow call the bank at 9", "call the bank", "tomorrow at 9", None),
        ("at 5pm prepare for monday", "prepare for monday", "at 5pm", None),
        ("in 2h to book a table on friday", "book a table on friday", "in 2h", None),
        ("2h: 3 eggs\nand milk", "3 eggs\nand milk", "2h", None),
        ("call 911 in an hour", "call 911", "in an hour", None),
        ("every monday at 9 the bins", "the bins", None, "every monday at 9"),
        ("turn the heating on every day at 7am", "turn the heating on", None, "every day at 7am"),
        ("me to stretch every 2 hours", "stretch", None, "every 2 hours"),
        ("me the day after tomorrow to leave", "leave", "the day after tomorrow", None),
        ("me to leave the day after tomorrow", "leave", "the day after tomorrow", None),
        ("me to call Ann tomorrow, please?", "call Ann", "tomorrow", None),
        ("me at noon to say please", "say please", "at noon", None),
        ("tomorrow evening call Ann at 6", "call Ann", "tomorrow evening at 6", None),
    ],
)
def test_the_time_is_taken_from_either_end(typed, text, when, repeat):
    assert split_reminder(typed, NOW, UTC) == TypedReminder(text, when, repeat)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "no time"),
        ("call the bank", "no time"),
        ("me in 50 minutes", "what to remind"),
        ("me in 50 minutes to", "what to remind"),
        ("friday at 5 call the bank", "ambiguous"),
        ("in 2h book a table on friday", "could be 'in 2h' or"),
        ("daily standup tomorrow at 9", "could be 'daily' or"),
        ("me to enjoy the sun", "no time"),
        ("me every 2 hours until friday to drink", "Only 'every 2 hours'"),
        ("me tomorrow and friday to swim", "Only 'tomorrow'"),
        ("me at 10 to 5 to leave", "Only 'at 10'"),
    ],
)
def test_what_is_missing_or_ambiguous_is_refused(typed, cause):
    with pytest.raises(Refused, match=cause):
        split_reminder(typed, NOW, UTC)
