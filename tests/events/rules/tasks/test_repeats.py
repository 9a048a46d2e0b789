from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from fleetlog.events.errors import Refused
from fleetlog.events.rules.tasks.repeats import first_time, next_time, normalise
from tests.support.given import HOUR, MINUTE, NOON
from tests.support.scheduler_story import SchedulerStory

TORONTO = ZoneInfo("America/Toronto")


def series(repeat, anchor, count):
    times = [anchor.astimezone(UTC)]
    for _ in range(count):
        times.append(next_time(repeat, anchor, times[-1], TORONTO))
    return [f"{time:%m-%d %H:%M}" for time in times[1:]]


@pytest.mark.parametrize("repeat", ["daily", "30 2 * * *"])
def test_a_time_that_the_clocks_jump_over_comes_once(repeat):
    assert series(repeat, datetime(2027, 3, 13, 2, 30, tzinfo=TORONTO), 2) == ["03-14 07:00", "03-15 06:30"]


@pytest.mark.parametrize("repeat", ["daily", "30 1 * * *"])
def test_a_time_that_the_clocks_repeat_comes_once(repeat):
    assert series(repeat, datetime(2027, 11, 6, 1, 30, tzinfo=TORONTO), 2) == ["11-07 05:30", "11-08 06:30"]


def test_the_31st_comes_back_after_february():
    assert series("monthly", datetime(2027, 1, 31, 9, tzinfo=TORONTO), 2) == ["02-28 14:00", "03-31 13:00"]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("dayly", '"daily"'),
        ("61 * * * *", "minute"),
        ("* * *", "five fields"),
        ("0 0 30 2 *", "day"),
        ("fridays at 5", "05:00 or 17:00"),
        ("every 0 days", "not a repeat"),
        ("every 30 seconds", "not a repeat"),
        ("every second monday", "not a repeat"),
        ("every day until may", "not a repeat"),
        ("every 2 weeks on mon and thu", "a task for each"),
        ("every 2 hours at 9", "a task for each"),
        ("daily at 9 and 17:30", "minutes differ"),
        ("every 999999999 years", "100 years"),
    ],
)
def test_a_wrong_repeat_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Refused, match=cause):
        normalise(typed, NOON)


def test_a_long_job_on_a_short_tick_is_one_run():
    world = SchedulerStory()
    world.add(repeat="*/5 * * * *", due=NOON)
    [job] = world.serve()
    for _ in range(2):
        world.now += 6 * MINUTE
        assert world.serve() == []
    world.finish(job)
    assert world.serve() == []
    assert world.board.tasks["T-1"].due == NOON + 15 * MINUTE


@pytest.mark.parametrize("repeat", ["hourly", "daily", "0 * * * *"])
def test_three_days_down_make_one_catch_up_run(repeat):
    world = SchedulerStory()
    world.add(repeat=repeat, due=NOON)
    world.now += timedelta(days=3, minutes=10)
    [job] = world.serve()
    world.finish(job)
    assert world.serve() == []


def test_deferring_never_shifts_a_series_and_completion_can():
    world = SchedulerStory()
    fixed, sliding = world.add(repeat="daily", due=NOON), world.add(repeat="daily", due=NOON, from_completion=True)
    world(*world.transition(fixed).defer(NOON + 3 * HOUR, stalled=False))
    world.now += 3 * HOUR
    world(*world.transition(fixed).complete(), *world.transition(sliding).complete())
    assert [task.due - NOON for task in world.board.tasks.values()] == [24 * HOUR, 27 * HOUR]


@pytest.mark.parametrize(
    ("typed", "stored", "first"),
    [
        ("every weekday at 9", "0 9 * * mon-fri", "01-13 09:00"),
        ("Weekdays", "0 0 * * mon-fri", "01-14 00:00"),
        ("monday to friday, 5.30pm", "30 17 * * mon-fri", "01-13 17:30"),
        ("every monday", "0 0 * * mon", "01-18 00:00"),
        ("mondays and thursdays at 8:30", "30 8 * * mon,thu", "01-14 08:30"),
        ("mon,wed,fri 9am", "0 9 * * mon,wed,fri", "01-13 09:00"),
        ("sat-sun", "0 0 * * sat,sun", "01-16 00:00"),
        ("9pm every day", "0 21 * * *", "01-13 21:00"),
        ("daily at 9 and 17", "0 9,17 * * *", "01-13 09:00"),
        ("every morning", "0 9 * * *", "01-13 09:00"),
        ("every day at midnight", "0 0 * * *", "01-14 00:00"),
        ("every other monday at 9", "biweekly", "01-18 09:00"),
        ("every 3 days at 6am", "every 3 days", "01-14 06:00"),
        ("monthly on the 31st at noon", "monthly", "01-31 12:00"),
        ("the 1st and 15th of every month", "0 0 1,15 * *", "01-15 00:00"),
        ("last day of the month at 17", "0 17 l * *", "01-31 17:00"),
        ("first monday of every month", "0 0 * * 1#1", "02-01 00:00"),
        ("last friday of the month", "0 0 * * 5l", "01-29 00:00"),
        ("every year on 1 feb", "yearly", "02-01 00:00"),
        ("every day", "daily", None),
        ("once a week", "weekly", None),
        ("every 2 weeks", "biweekly", None),
        ("every other day", "every 2 days", None),
        ("every 2 hours", "every 2 hours", None),
        ("every 15 minutes", "every 15 minutes", None),
        ("every half hour", "every 30 minutes", None),
        ("every minute", "every 1 minute", None),
        ("every 6 months", "every 6 months", None),
        ("quarterly", "quarterly", None),
        ("1 month", "monthly", None),
        ("annually", "yearly", None),
        ("@midnight", "0 0 * * *", None),
        ("@daily", "0 0 * * *", None),
        ("0 9 * * sat-sun", "0 9 * * sat,sun", None),
        ("30 9 * * mon-fri", "30 9 * * mon-fri", None),
    ],
)
def test_a_repeat_is_read_as_it_was_meant(typed, stored, first):
    now = NOON.astimezone(TORONTO)  # a Wednesday, at 07:00
    found = first_time(typed, now, None, None)
    assert (normalise(typed, now), found and f"{found.astimezone(TORONTO):%m-%d %H:%M}") == (stored, first)


def test_days_take_their_time_of_day_and_their_start_from_the_due_time():
    now, due = NOON.astimezone(TORONTO), datetime(2027, 2, 2, 8, 15, tzinfo=TORONTO)
    assert normalise("mondays", now, due) == "15 8 * * mon"
    assert first_time("mondays", now, due, due) == due + timedelta(days=6)
    assert first_time("tuesdays", now, due, due) == due


def test_days_keep_the_wall_clock_and_hours_their_length():
    anchor = datetime(2027, 3, 13, 23, tzinfo=TORONTO).astimezone(UTC)
    assert series("every 3 days", anchor, 2) == ["03-17 03:00", "03-20 03:00"]
    assert series("every 2 hours", anchor, 2) == ["03-14 06:00", "03-14 08:00"]
    assert series("every 1 minute", anchor, 1) == ["03-14 04:01"]
