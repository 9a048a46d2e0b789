from zoneinfo import ZoneInfo

import pytest

from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.times import parse_time
from tests.support.given import NOON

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
    ],
)
def test_a_time_is_read_as_it_was_meant(typed, lean, wall):
    assert f"{parse_time(typed, NOON, TORONTO, lean).astimezone(TORONTO):%Y-%m-%d %H:%M}" == wall


@pytest.mark.parametrize("typed", ["01/02/2027", "1.2.27", "3/4", "2027-02-01 09:00 IST"])
def test_an_ambiguous_time_is_not_guessed(typed):
    with pytest.raises(Refused, match="ambiguous"):
        parse_time(typed, NOON, TORONTO, "future")


@pytest.mark.parametrize(
    "typed", ["", "5", "soon", "2027-02-30", "2027-13-01", "25:00", "9999-01-01", "9" * 500, "1e9"]
)
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(Refused, match="is not a time"):
        parse_time(typed, NOON, TORONTO, "future")
