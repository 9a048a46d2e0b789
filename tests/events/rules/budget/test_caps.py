from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from fleetlog.events.budget import BillingDetected, RunCostCharged
from fleetlog.events.origins import WorkOrigin
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.forecast import forecast
from fleetlog.events.rules.chat.inbox import Turn
from fleetlog.events.rules.scheduling.admission import admit_turn
from fleetlog.events.rules.scheduling.heartbeat import tick
from fleetlog.events.rules.scheduling.spending import is_in_overage
from fleetlog.events.runs import Usage
from fleetlog.events.settings import AgentCapSettings, AgentSettings, BackendSettings, FleetCapSettings, SettingsChanged
from tests.support.given import HOUR, NOON, message
from tests.support.scheduler_story import SchedulerStory, of_type

BILLED = [
    BillingDetected(agent=name, backend="claude", account="default", model=None, billed=True) for name in ("ada", "bo")
]


def for_chat(world, agent="ada", usd=0, *, is_billed=True):
    """The cap that a run has reached, if it has spent this."""
    usage = Usage(cost_usd=usd, billed_usd=usd * is_billed)
    return world.scheduler.reached_cap(RunSpender(agent=agent, run="r0", usage=usage, is_billed=is_billed), world.now)


def test_with_no_setting_billed_use_stops_at_ten_dollars_a_run_and_fifty_a_day():
    world = SchedulerStory()
    assert (for_chat(world, usd=9.99), for_chat(world, usd=10).fix) == (None, "`fleetlog budget cap --run 20`")
    assert for_chat(world, usd=500, is_billed=False) is None
    for billed in (0, 45):
        world.add()
        world.finish(*world.serve(), usd=45, billed=billed)
    assert (for_chat(world, usd=4.99), for_chat(world, usd=5).fix) == (None, "`fleetlog budget cap --day 100`")


@pytest.mark.parametrize(
    ("caps", "limit"),
    [({"run_usd": 30}, 30), ({"billed_run_usd": 30}, 30), ({"task_usd": 30}, 10), ({"run_tokens": 10**9}, 10)],
)
def test_a_written_cap_takes_the_place_of_the_default(caps, limit):
    assert for_chat(SchedulerStory(caps=FleetCapSettings(**caps)), usd=40).limit == limit


def test_a_tasks_own_cap_takes_the_place_of_the_default_for_its_runs():
    world = SchedulerStory()
    spender = world.spender(world.add(max_usd=30), usage=Usage(cost_usd=20, billed_usd=20), is_billed=True)
    assert world.scheduler.reached_cap(spender, world.now) is None


def test_at_the_billed_cap_of_the_day_a_subscription_goes_on_and_a_fallback_takes_over():
    fallback = (BackendSettings(runner="codex"),)
    world = SchedulerStory({"ada": AgentSettings(), "bo": AgentSettings(fallback=fallback)})
    world(*BILLED, RunCostCharged(run="r1", agent="ada", usage=Usage(cost_usd=50, billed_usd=50)))
    held, other = world.add(), world.add("bo")
    events = world.tick()
    assert [(job.task, job.fallback_index) for job in of_type(events, "job.assigned")] == [(other, 1)]
    assert "`fleetlog budget cap --day 100`" in of_type(events, "alert.raised")[0].text.content
    assert world.block_reason(held).until == NOON + 12 * HOUR


def test_the_command_that_raises_a_cap_passes_what_is_spent():
    world = SchedulerStory(caps=FleetCapSettings(billed_run_usd=5))
    assert for_chat(world, usd=31).fix == "`fleetlog budget cap --run 40`"


def test_a_run_meets_the_least_of_its_caps():
    world = SchedulerStory(
        {"ada": AgentSettings(caps=AgentCapSettings(run_usd=2))}, caps=FleetCapSettings(run_usd=1, fleet_day_usd=5)
    )
    assert (for_chat(world, usd=1.5), for_chat(world, usd=2).setting) == (None, "agents.ada.caps.run_usd")
    world.add()
    world.finish(*world.serve(), usd=4.5)
    assert for_chat(world, usd=0.6, is_billed=False).setting == "caps.fleet_day_usd"


def test_runs_at_once_see_what_the_others_have_spent_and_none_waits():
    world = SchedulerStory(("ada", "bo"), caps=FleetCapSettings(run_usd=4, fleet_day_usd=5))
    for run, usd in (("r1", 1), ("r1", 3), ("r0", 1)):
        world(RunCostCharged(run=run, agent="ada", usage=Usage(cost_usd=usd)))
    assert (for_chat(world, "bo", 1.9), for_chat(world, "bo", 2).spent) == (None, 5)


@pytest.mark.parametrize("caps", [{}, {"fleet_day_usd": 9}])
def test_the_alert_on_a_cap_clears_when_that_is_unset_or_raised(caps):
    world = SchedulerStory(caps=FleetCapSettings(fleet_day_usd=5))
    world.add(), world.add()
    world.finish(*world.serve(), usd=6)
    world.tick()
    assert list(world.scheduler.control.alerts) == ["cap/fleet"]
    world(SettingsChanged(settings=replace(world.scheduler.settings, caps=FleetCapSettings(**caps), agents={})))
    world.tick()
    assert world.scheduler.control.alerts == {}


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


def test_an_agent_may_be_called_fleet():
    world = SchedulerStory(("fleet",), caps=FleetCapSettings(fleet_day_usd=5))
    world(RunCostCharged(run="r1", agent="fleet", usage=Usage(cost_usd=5)))
    world.add("fleet")
    world(*tick(world.scheduler, world.now))
    assert (list(world.scheduler.control.alerts), tick(world.scheduler, world.now)) == (["cap/fleet"], [])


def test_a_subscription_stays_billed_for_as_long_as_it_is_in_overage():
    world = SchedulerStory()
    world(*BILLED)
    world.read(104, left=HOUR)
    asked = (is_in_overage(world.scheduler, "ada", ModelAccount("claude"), NOON + wait * HOUR) for wait in (0, 1))
    assert list(asked) == [True, False]


def test_a_tasks_message_takes_the_fallback_that_the_task_would():
    world = SchedulerStory({"ada": AgentSettings(fallback=(BackendSettings(runner="codex"),))})
    world.read(99)
    turn = Turn(1, NOON, "agent/bo", message("Help.", work_origin=WorkOrigin(id="T-1/0", tier="2do:low")))
    assert admit_turn(world.scheduler, turn, world.now).fallback_index == 1
