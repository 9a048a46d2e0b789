import pytest

from fleetlog.events.duration import Duration


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("1h30m", "1h30m"),
        ("1h 30m", "1h30m"),
        ("250ms", "250ms"),
        ("45 Minutes", "45m"),
        ("an hour and a half", "1h30m"),
    ],
)
def test_a_duration_is_read_in_letters_or_words(typed, stored):
    assert str(Duration.parse(typed)) == stored


@pytest.mark.parametrize(
    ("typed", "cause"), [("1,5h", "1.5h or 15h"), ("1 month", "30d"), ("5", "a unit"), ("1h and", "a unit")]
)
def test_what_has_no_one_length_is_refused(typed, cause):
    with pytest.raises(ValueError, match=cause):
        Duration.parse(typed)
