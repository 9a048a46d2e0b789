from datetime import timedelta

import pytest

from fleetlog.events.changes import ChangeBegun, ChangeProposed, Diffstat
from fleetlog.events.control import FleetPaused, FleetResumed, FleetStarted
from fleetlog.events.duration import Duration
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.scheduling import jobs, usage_polls
from fleetlog.events.settings import AgentSettings, BackendSettings, BudgetSettings, TaskSchedulerSettings
from fleetlog.events.tasks import TEAM_LIST, TaskAsked, TaskTold
from fleetlog.events.text import Text
from tests.support.given import HOUR, MINUTE, NOON
from tests.support.scheduler_story import SchedulerStory, of_type

FALLS_BACK = {"ada": AgentSettings(fallback=(BackendSettings(runner="codex"),))}


def test_tasks_go_by_star_priority_due_time_and_age():
    world = SchedulerStory()
    specs = [{"priority": "low"}, {}, {}, {"due": NOON}, {"due": NOON - HOUR}, {"priority": "high"}, {"starred": True}]
    tasks, served = [world.add(**spec) for spec in specs], []
    while jobs := world.serve():
        served += [job.task for job in jobs]
        world.finish(*jobs)
    assert served == [tasks[index] for index in (6, 5, 4, 3, 1, 2, 0)]


@pytest.mark.parametrize(
    ("minutes", "repeat", "early"),
    [
        (0, None, timedelta(0)),
        (0, "daily", timedelta(0)),
        (60, None, HOUR),
        (60, "daily", 15 * MINUTE),
        (60, "every 8 minutes", 2 * MINUTE),
        (60, "0 18 * * *", timedelta(0)),
    ],
)
def test_a_dated_task_is_ready_at_its_time_unless_it_may_start_early(minutes, repeat, early):
    settings = {"heartbeat": TaskSchedulerSettings(early_start=Duration(minutes=minutes))} if minutes else {}
    world = SchedulerStory(**settings)
    task = world.add(due=NOON + 6 * HOUR, repeat=repeat)
    world.now = NOON + 6 * HOUR - early - MINUTE
    assert world.tick() == []
    assert world.block_reason(task).until == world.now + MINUTE
    world.now += MINUTE
    assert len(world.serve()) == 1


def test_three_slots_go_to_the_oldest_attempts():
    world = SchedulerStory("abcde")
    for agent in "abcde" * 2:
        world.add(agent)
    first = world.serve()
    assert [job.agent for job in first] == list("abc")
    for job in first:
        world.finish(job)
    assert [job.agent for job in world.serve()] == list("dea")


def test_an_agent_on_a_node_takes_only_the_tasks_of_its_own_list():
    world = SchedulerStory({"ada": AgentSettings(node="gpu", jobs=2)})
    world.add(TEAM_LIST)
    own = world.add("ada")
    assert [job.task for job in world.serve()] == [own]


@pytest.mark.parametrize(("priority", "minutes"), [("high", [10, 30]), ("low", [60, 360])])
def test_a_failure_cools_down_and_is_reported(priority, minutes):
    world = SchedulerStory()
    world.add(priority=priority)
    for length in minutes:
        [failed] = of_type(world.finish(*world.serve(), word=None), "task.failed")
        assert (failed.retry_at - world.now, failed.notify) == (length * MINUTE, True)
        assert world.serve() == []
        world.now = failed.retry_at


def test_a_task_that_expects_no_signal_is_done_without_one():
    world = SchedulerStory()
    world.add(expects_signal=False)
    assert of_type(world.finish(*world.serve(), word=None), "task.completed")


@pytest.mark.parametrize("word", [None, "TASK_SKIP", "TASK_FAIL", "TASK_DEFER_UNTIL"])
@pytest.mark.parametrize("repeat", [None, "hourly"])
def test_work_that_makes_no_progress_is_parked_with_one_alert_and_its_cost(word, repeat):
    world, events = SchedulerStory(), []
    task = world.add(repeat=repeat)
    for _ in range(24 * 14):
        for job in world.serve():
            events += world.finish(job, word, usd=0.25, until=world.now + MINUTE)
            world(FleetStarted(release="0"))
        world.now += HOUR
    [parked], [alert] = of_type(events, "task.parked"), of_type(events, "alert.raised")
    assert (parked.runs, parked.cost_usd, len(of_type(events, "budget.settled"))) == (3, 0.75, 3)
    assert b"$0.75" in alert.text.body
    assert world.block_reason(task).reason == "parked"


def test_a_claim_commits_with_its_verdict_and_a_blocked_night_adds_one_event():
    world = SchedulerStory()
    world.read(60)
    low = world.add(priority="low")
    night = []
    for _ in range(12 * 10):
        night += world.tick()
        world.now += 5 * MINUTE
    assert [(event.type, event.allowed, event.utilization) for event in night] == [("budget.verdict", False, 60)]
    world.add(starred=True)
    assert [event.type for event in world.tick()] == ["budget.verdict", "task.claimed", "job.assigned"]
    world(*world.transition("T-2").complete())
    world.now = world.block_reason(low).until - MINUTE
    assert world.serve() == []
    world.now += 2 * MINUTE
    assert [job.task for job in world.serve()] == [low]


def test_shadow_mode_records_the_block_and_runs_the_task():
    world = SchedulerStory(budget=BudgetSettings(mode="shadow"))
    world.read(99)
    world.add()
    verdict, claimed, _ = world.tick()
    assert (verdict.allowed, verdict.enforced, claimed.task) == (False, False, "T-1")


def test_a_blocked_backend_hands_over_to_one_with_headroom():
    world = SchedulerStory(FALLS_BACK)
    world.read(60)
    world.read(10, "codex")
    world.add()
    assert [job.fallback_index for job in world.serve()] == [1]


@pytest.mark.parametrize(("retry_at", "until"), [(NOON + 3 * HOUR, NOON + 3 * HOUR), (None, NOON + 30 * MINUTE)])
def test_a_hard_limit_parks_the_backend_and_counts_no_failure(retry_at, until):
    world = SchedulerStory()
    task = world.add(starred=True)
    world.finish(*world.serve(), outcome="quota", retry_at=retry_at)
    assert world.serve() == []
    assert (world.board.tasks[task].failures, world.board.tasks[task].stalls, world.block_reason(task).until) == (
        0,
        0,
        until,
    )
    world.now = until
    assert len(world.serve()) == 1


def test_runs_that_meet_an_expired_login_raise_one_alert():
    world = SchedulerStory("abcde")
    for agent in "abcde":
        world.add(agent)
    events = [event for job in world.serve() for event in world.finish(job, outcome="login")]
    assert world.serve() == []
    world.now += 30 * MINUTE
    events += [event for job in world.serve() for event in world.finish(job, outcome="login")]
    assert len(of_type(events, "alert.raised")) == 1


def test_unreadable_usage_leaves_only_high_work_and_alerts_hourly():
    world, events = SchedulerStory(("ada", "bo"), budget=BudgetSettings(poll=2 * MINUTE)), []
    for _ in range(60):
        events += world(*usage_polls.record_failed_poll(world.scheduler, ModelAccount("claude"), "HTTP 500", world.now))
        world.now += 2 * MINUTE
    world.add("ada", priority="medium")
    high = world.add("bo", priority="high")
    assert [job.task for job in world.serve()] == [high]
    assert [event.type for event in events] == ["budget.unreadable", "alert.raised", "alert.raised"]


def test_a_pause_outlasts_a_restart():
    world = SchedulerStory()
    world.add(starred=True)
    world(FleetPaused(), FleetStarted(release="0"))
    assert world.tick() == []
    world(FleetResumed())
    assert len(world.serve()) == 1


def test_a_script_passes_the_gate_and_takes_no_slot():
    world = SchedulerStory("abc")
    for agent in "abc":
        world.add(agent)
    assert len(world.serve()) == 3
    world.read(99)
    world.add("_team", script="backup")
    assert [job.agent for job in world.serve()] == ["_scripts"]


def test_an_answer_to_the_teams_task_goes_to_the_agent_that_asked():
    world = SchedulerStory(("ada", "bo"))
    task = world.add("_team")
    [job] = world.serve()
    world(TaskAsked(task=task, agent=job.agent, question=Text.of("Which?")))
    world.finish(job, word=None)
    world(TaskTold(task=task, text=Text.of("That."), answers=True))
    assert [each.agent for each in world.serve()] == [job.agent]


def test_a_run_whose_claim_ran_out_proposes_no_change():
    world = SchedulerStory()
    task = world.add()
    [job] = world.serve()
    names = {"task": task, "branch": "b", "base": "0"}
    world(ChangeBegun(agent="ada", repository="/shop", target="main", **names))
    proposed = [ChangeProposed(commit="1", size=Diffstat(files=1), **names)]
    assert jobs.due_of_worktree(world.scheduler, job, proposed, world.now) == proposed
    assert jobs.due_of_worktree(world.scheduler, job, proposed, world.now + 2 * HOUR) == []
