from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from fleetlog.events.budget import RunBudgetReserved
from fleetlog.events.rules.budget.caps import allowance
from fleetlog.events.rules.budget.forecast import forecast
from fleetlog.events.rules.scheduling.spending import reserve
from fleetlog.events.runs import Usage
from fleetlog.events.settings import AgentCapSettings, AgentSettings, FleetCapSettings
from tests.support.given import HOUR, NOON
from tests.support.scheduler_story import SchedulerStory, of_type


def for_chat(world, agent="ada"):
    return allowance(world.scheduler.spend, world.scheduler.settings, agent, None, world.now)


def test_a_run_gets_the_least_of_its_caps():
    world = SchedulerStory(
        {"ada": AgentSettings(caps=AgentCapSettings(run_usd=2))}, caps=FleetCapSettings(run_usd=1, fleet_day_usd=5)
    )
    assert for_chat(world).usd == 2
    world.add()
    world.finish(*world.serve(), usd=4.5)
    assert for_chat(world).usd == 0.5
    assert "caps.fleet_day_usd" in for_chat(world).exceeded_by(Usage(cost_usd=0.6))


def test_runs_at_once_cannot_each_spend_what_is_left():
    world = SchedulerStory(("ada", "bo"), caps=FleetCapSettings(run_usd=4, fleet_day_usd=5))
    world(RunBudgetReserved(run="r1", agent="ada", usd=4, tokens=None))
    assert for_chat(world, "bo").usd == 1
    world(RunBudgetReserved(run="r2", agent="bo", usd=1, tokens=None))
    assert for_chat(world, "bo").for_now


@pytest.mark.parametrize(
    ("caps", "others_go_on"),
    [(FleetCapSettings(agent_day_tokens=1000), True), (FleetCapSettings(fleet_day_tokens=1000), False)],
)
def test_a_days_cap_binds_starred_work_and_chat_until_local_midnight(caps, others_go_on):
    world = SchedulerStory(("ada", "bo"), caps=caps, timezone="Asia/Kathmandu")
    world.add()
    world.finish(*world.serve(), tokens=1200)
    world.add(starred=True)
    world.add("bo")
    events = world.tick() + world.tick()
    assert [job.agent for job in of_type(events, "job.assigned")] == ["bo"] * others_go_on
    assert len(of_type(events, "alert.raised")) == 1
    assert for_chat(world).until == datetime(2027, 1, 13, 18, 15, tzinfo=UTC)
    world.now = for_chat(world).until
    assert "T-2" in [job.task for job in world.serve()]


def test_a_task_over_its_cap_is_parked():
    world = SchedulerStory()
    world.add(max_usd=1)
    world.finish(*world.serve(), word="TASK_SKIP", usd=1.25)
    world.now += 2 * HOUR
    [parked] = of_type(world.tick(), "task.parked")
    assert parked.cost_usd == 1.25


def test_the_forecast_follows_the_last_days_rate():
    reset = NOON + 72 * HOUR
    fast = forecast([(NOON - 90 * HOUR, 1), (NOON - 24 * HOUR, 11), (NOON, 59)], reset, 95, NOON)
    assert (fast.reaches_cap, fast.time) == (True, NOON + 18 * HOUR)
    slow = forecast([(NOON, 24)], reset, 95, NOON)
    assert (slow.reaches_cap, slow.utilization) == (False, pytest.approx(42))


def test_a_run_that_reports_no_cost_keeps_no_chat_waiting():
    world = SchedulerStory(("ada", "bo"), caps=FleetCapSettings(run_usd=5, fleet_day_usd=5))
    started = SimpleNamespace(task=None, run="r1", agent="bo", runner="command")
    world(*reserve(world.scheduler, started, for_chat(world, "bo")))
    assert for_chat(world).usd == 5
