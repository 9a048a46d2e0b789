from zoneinfo import ZoneInfo

import pytest

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.times import parse_time
from tests.support.given import HOUR, NOON

TORONTO = ZoneInfo("America/Toronto")  # where NOON is Wednesday 2027-01-13, 07:00


@pytest.mark.parametrize(
    ("typed", "lean", "wall"),
    [
        ("2027-02-01", "future", "2027-02-01 00:00"),
        ("2027/2/1 9:30", "future", "2027-02-01 09:30"),
        ("2027-02-01t14:30:00z", "past", "2027-02-01 09:30"),
        ("2027-02-01 16:30 UTC+2", "future", "2027-02-01 09:30"),
        ("2026-12-01 09:30 EST", "future", "2026-12-01 09:30"),
        ("20270201", "future", "2027-02-01 00:00"),
        ("25/02/2027", "future", "2027-02-25 00:00"),
        ("02.02.2027", "future", "2027-02-02 00:00"),
        ("1 FEB 2027", "future", "2027-02-01 00:00"),
        ("Feb 1, 2027 3pm", "future", "2027-02-01 15:00"),
        ("Feb 1", "future", "2027-02-01 00:00"),
        ("1 feb", "past", "2026-02-01 00:00"),
        ("Jan 5", "future", "2028-01-05 00:00"),
        ("1799841600", "past", "2027-01-13 07:00"),
        ("2h", "future", "2027-01-13 09:00"),
        ("2h", "past", "2027-01-13 05:00"),
        ("in 90 minutes", "past", "2027-01-13 08:30"),
        ("3 days ago", "future", "2027-01-10 07:00"),
        ("Yesterday", "future", "2027-01-12 00:00"),
        ("tomorrow at 9am", "future", "2027-01-14 09:00"),
        ("06:00", "future", "2027-01-14 06:00"),
        ("08:00", "past", "2027-01-12 08:00"),
        ("friday", "future", "2027-01-15 00:00"),
        ("friday", "past", "2027-01-08 00:00"),
        ("wed 06:00", "future", "2027-01-20 06:00"),
        ("Jan 13", "future", "2027-01-13 00:00"),
        ("tomorrow at 9", "future", "2027-01-14 09:00"),
        ("monday 9", "future", "2027-01-18 09:00"),
        ("17.30", "future", "2027-01-13 17:30"),
        ("17h30", "future", "2027-01-13 17:30"),
        ("5.30pm", "future", "2027-01-13 17:30"),
        ("9pm", "future", "2027-01-13 21:00"),
        ("9 p.m.", "future", "2027-01-13 21:00"),
        ("12am", "future", "2027-01-14 00:00"),
        ("at 9", "future", "2027-01-13 09:00"),
        ("9 o'clock", "future", "2027-01-13 09:00"),
        ("5:30", "future", "2027-01-14 05:30"),
        ("noon", "future", "2027-01-13 12:00"),
        ("midnight", "future", "2027-01-14 00:00"),
        ("tonight", "future", "2027-01-13 20:00"),
        ("tonight at 9", "future", "2027-01-13 21:00"),
        ("9 tonight", "future", "2027-01-13 21:00"),
        ("tonight at 1", "future", "2027-01-14 01:00"),
        ("midnight tonight", "future", "2027-01-14 00:00"),
        ("this afternoon", "future", "2027-01-13 15:00"),
        ("tomorrow morning", "future", "2027-01-14 09:00"),
        ("friday at 5 in the afternoon", "future", "2027-01-15 17:00"),
        ("9am tomorrow", "future", "2027-01-14 09:00"),
        ("at 9 on Friday", "future", "2027-01-15 09:00"),
        ("the day after tomorrow, 8:15", "future", "2027-01-15 08:15"),
        ("next monday", "future", "2027-01-18 00:00"),
        ("next wednesday at noon", "future", "2027-01-20 12:00"),
        ("friday next week", "future", "2027-01-22 00:00"),
        ("next week", "future", "2027-01-18 00:00"),
        ("next month", "future", "2027-02-01 00:00"),
        ("this weekend", "future", "2027-01-16 00:00"),
        ("end of month", "future", "2027-01-31 23:59"),
        ("the end of next month at 17", "future", "2027-02-28 17:00"),
        ("the 5th", "future", "2027-02-05 00:00"),
        ("1st of feb at 9", "future", "2027-02-01 09:00"),
        ("friday 15 jan 9am", "future", "2027-01-15 09:00"),
        ("25.12", "future", "2027-12-25 00:00"),
        ("in an hour", "future", "2027-01-13 08:00"),
        ("in 45 minutes", "future", "2027-01-13 07:45"),
        ("in forty-five minutes", "future", "2027-01-13 07:45"),
        ("in half an hour", "future", "2027-01-13 07:30"),
        ("in a quarter of an hour", "future", "2027-01-13 07:15"),
        ("in two and a half hours", "future", "2027-01-13 09:30"),
        ("1 hour and 30 mins", "future", "2027-01-13 08:30"),
        ("in 1h30", "future", "2027-01-13 08:30"),
        ("1.5h", "future", "2027-01-13 08:30"),
        ("1 month", "future", "2027-02-13 07:00"),
        ("in 6 months", "future", "2027-07-13 07:00"),
        ("in 2 days at 9", "future", "2027-01-15 09:00"),
        ("a week from friday", "future", "2027-01-22 00:00"),
        ("2 hours from now", "future", "2027-01-13 09:00"),
        ("tomorrow 9h", "future", "2027-01-14 09:00"),
        ("Wed 2027-07-14 09:00:00 EDT", "future", "2027-07-14 09:00"),
        ("9am utc", "future", "2027-01-14 04:00"),
        ("20270201T143000Z", "future", "2027-02-01 09:30"),
        ("2027-02-01T14:30:00.123456+00:00", "future", "2027-02-01 09:30"),
        ("2027-02-01 17.30", "future", "2027-02-01 17:30"),
        ("2027-02-01 0930", "future", "2027-02-01 09:30"),
        ("1-Feb-2027", "future", "2027-02-01 00:00"),
        ("Mon, 01 Feb 2027 14:30:00 +0000", "future", "2027-02-01 09:30"),
        ("Mon Feb 1 14:30:00 UTC 2027", "future", "2027-02-01 09:30"),
        ("last week", "past", "2027-01-04 00:00"),
        ("this week", "past", "2027-01-11 00:00"),
        ("this month", "past", "2027-01-01 00:00"),
        ("last monday", "past", "2027-01-11 00:00"),
        ("last night", "past", "2027-01-12 20:00"),
        ("last 7 days", "past", "2027-01-06 07:00"),
        ("the past hour", "past", "2027-01-13 06:00"),
        ("an hour ago", "past", "2027-01-13 06:00"),
        ("1 month", "past", "2026-12-13 07:00"),
    ],
)
def test_a_time_is_read_as_it_was_meant(typed, lean, wall):
    assert f"{parse_time(typed, NOON, TORONTO, lean).astimezone(TORONTO):%Y-%m-%d %H:%M}" == wall


@pytest.mark.parametrize("typed", ["01/02/2027", "1.2.27", "3/4", "2027-02-01 09:00 IST"])
def test_an_ambiguous_time_is_not_guessed(typed):
    with pytest.raises(Refused, match="ambiguous"):
        parse_time(typed, NOON, TORONTO, "future")


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "5",
        "soon",
        "2027-02-30",
        "2027-13-01",
        "25:00",
        "9999-01-01",
        "9" * 500,
        "1e9",
        "tomorrow at",
        "monday banana",
        "in 2h ago",
        "13am",
        "monday 1 feb 2028",
        "9-10-11-12",
    ],
)
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(Refused, match="is not a time"):
        parse_time(typed, NOON, TORONTO, "future")


@pytest.mark.parametrize(
    ("typed", "readings"),
    [
        ("friday at 5", "2027-01-15 05:00 or 2027-01-15 17:00"),
        ("1,5h", "1.5h or 15h"),
        ("3/4", "2027-03-04 00:00 or 2027-04-03 00:00"),
        ("17.05", "2027-01-13 17:05 or 2027-05-17 00:00"),
        ("1h30", "2027-01-13 08:30 or 2027-01-14 01:30"),
        ("friday at midnight", "2027-01-15 00:00 or 2027-01-16 00:00"),
        ("end of the week", "2027-01-15 23:59 or 2027-01-17 23:59"),
    ],
)
def test_a_refusal_names_the_readings(typed, readings):
    with pytest.raises(Refused, match=f"could be {readings}"):
        parse_time(typed, NOON, TORONTO, "future")


def test_late_in_the_day_nothing_is_taken_for_a_time_that_has_passed():
    with pytest.raises(Refused, match="09:00 or 2027-01-13 21:00"):
        parse_time("today at 9", NOON + 8 * HOUR, TORONTO, "future")
    assert f"{parse_time('tonight', NOON + 14 * HOUR, TORONTO, 'future').astimezone(TORONTO):%d %H:%M}" == "13 23:59"
