from datetime import timedelta

import pytest

from fleetlog.actors.operations.budget.whatif import what_if
from fleetlog.events.budget import RunCostSettled
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.runs import Prompt, RunFinished, RunStarted, Usage
from tests.support.week import MONDAY, busy_week

pytestmark = pytest.mark.xdist_group("whatif")
END = MONDAY + timedelta(days=1)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    simulation = busy_week(tmp_path_factory.mktemp("day"), tasks=1500)
    simulation.run_until(END)
    yield lambda *changes: what_if(simulation.caller, MONDAY, END, changes)
    simulation.log.close()


def test_the_same_settings_change_nothing(day):
    assert {run.change for run in day().runs} == {"same"}


def test_a_day_cap_holds_exactly_the_runs_that_start_once_it_is_spent(day):
    found = day("caps.fleet_day_usd=5")
    changes = [run.change for run in found.runs]
    assert changes == ["same"] * changes.count("same") + ["held"] * changes.count("held")
    assert found.held_usd > 0
    assert 5 <= found.cost_usd - found.held_usd < 5 + 3 * 0.36  # three slots may be running as it is reached


def test_a_lower_ceiling_holds_some_runs_and_what_they_spared_lets_later_ones_go(day):
    changes = [run.change for run in day("budget.hard_cap_pct = 50").runs]
    assert set(changes) == {"same", "held"}
    assert 0.2 < changes.count("held") / len(changes) < 0.7


def test_with_the_gate_off_work_that_waited_goes_earlier(day):
    moved = [run for run in day("budget.enabled=false").runs if run.change != "same"]
    assert {run.change for run in moved} == {"earlier", "let through"}
    assert all(run.time <= (run.started or END) and "ceiling" in run.reason for run in moved)


def test_the_command_says_which_dollars_are_notional_and_which_are_estimates(fleetlog):
    common = {"agent": "ada", "runner": "claude", "model": None, "release": "0", "commit": None, "trigger": 1}
    usages = {"r1": Usage(cost_usd=2, billed_usd=2, estimated_usd=2), "r2": Usage(cost_usd=3, billed_usd=0)}
    with SqliteEventLog(fleetlog.instance.log_file) as log:
        for run, usage in usages.items():
            started = RunStarted(run=run, task=None, prompt=Prompt(system=(), user=()), workdir="/", **common)
            spent = {"agent": "ada", "run": run, "usage": usage}
            log.append(AppendRequest([started, RunFinished(outcome="ok", **spent), RunCostSettled(**spent)], "ada"))
    shown = " ".join(fleetlog("budget", "whatif", "--set", "caps.fleet_day_usd=1").stdout.split())
    assert "The held ones cost $3.00 notional, of ~$5.00 ($2.00 billed)" in shown
    assert "r2 ada message held $3.00 notional" in shown


def test_the_command_draws_a_chart_changes_no_setting_and_refuses_a_wrong_one(fleetlog):
    before = fleetlog.instance.settings_file.read_bytes()
    assert "cannot know" in fleetlog("budget", "whatif", "--hard-cap", "80%", "--out", "a.png").stdout
    assert (fleetlog.folder / "a.png").read_bytes()[:4] == b"\x89PNG"
    assert fleetlog.instance.settings_file.read_bytes() == before
    for change, cause in {
        "budget.hard_cap=1": "hard_cap_pct",
        "timezone=UTC": "no key of",
        "caps.run_usd=x": "run_usd",
    }.items():
        assert cause in fleetlog.refused("budget", "whatif", "--set", change)
    assert "--since" in fleetlog.refused("budget", "whatif", "--since", "1h", "--until", "2h")
