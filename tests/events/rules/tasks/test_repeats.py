from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from fleetlog.events.errors import Refused
from fleetlog.events.rules.tasks.repeats import next_time, normalise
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
    [("dayly", '"daily"'), ("61 * * * *", "minute"), ("* * *", "five fields"), ("0 0 30 2 *", "day")],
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
