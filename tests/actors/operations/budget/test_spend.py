from datetime import timedelta

import pytest

from fleetlog.actors.operations.budget.reports import budget_report
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.log.file import SqliteEventLog, utc_now
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.runs import Prompt, RunFinished, RunStarted, Usage
from tests.support.cued import SteppedFleet
from tests.support.live import records, said, send

RAISE = "fleetlog budget cap --run 20 --day 100"


@pytest.fixture
def fleet(tmp_path):
    with SteppedFleet(tmp_path) as found:
        found.init()
        found.cued_agent("ada")
        yield found


def test_init_and_status_name_the_default_caps_and_one_command_raises_both(fleet):
    assert RAISE in fleet("init", "--non-interactive").stderr
    assert "$10.00 a run and $50.00 a day" in fleet("budget", "status").stdout
    assert "above" in fleet.refused("budget", "cap", "--run", "30", "--day", "-1")
    assert "$20.00 a run and $1,000.00 a day" in fleet("budget", "cap", "--run", "$20", "--day", "1,000").stdout


def test_a_run_cannot_make_its_own_task_repeat_or_raise_its_priority_or_cap(fleet):
    tries = ("--repeat '* * * * *'", "--priority high", "--max-usd 9", "--priority low")
    task = fleet.do(None, "Mine.", "".join(f"fleetlog task update T-1 {each}; echo $?;" for each in tries), max_usd=1)
    assert fleet.json("task", "show", task)["reply"].split() == ["1", "1", "1", "0"]
    assert len(fleet.runs_of(task)) == 1


def test_tasks_past_an_origins_limit_wait_until_a_person_takes_one_over_or_raises_it(fleet):
    fleet.set("fleet.runs_per_origin", 1)
    fleet.do(None, "Parent.", "for n in 1 2 3; do fleetlog task add Child. --agent ada; done")
    assert [row["id"] for row in fleet.json("task", "list")] == ["T-3", "T-4"]
    assert "fleet.runs_per_origin is 1" in fleet("why", "T-3").stdout
    assert [hold["subject"] for hold in fleet.json("budget", "status")["holds"]] == ["origin/T-1/0"]
    fleet("task", "release", "T-4")
    fleet.work()
    assert [row["id"] for row in fleet.json("task", "list")] == ["T-3"]
    fleet.set("fleet.runs_per_origin", 2)
    fleet.work()
    assert fleet.json("task", "list") == []
    [alert] = records(fleet, "alert.raised")
    assert "goes back to T-1" in said(fleet, alert.event.text)
    assert fleet.json("status")["problems"] == fleet.json("budget", "status")["holds"] == []


def test_a_run_cannot_lift_another_task_above_itself_or_make_a_persons_task_repeat(fleet):
    fleet.add(None, "Other.", list="people", priority="low")
    tries = ("--repeat daily", "--priority high", "--priority medium")
    task = fleet.do(None, "Mine.", "".join(f"fleetlog task update T-1 {each}; echo $?;" for each in tries))
    assert fleet.json("task", "show", task)["reply"].split() == ["1", "1", "0"]


def test_a_repeat_that_a_person_asks_for_is_its_own_origin_and_one_that_a_task_makes_is_not(fleet):
    add = "fleetlog task add Nightly. --agent ada --repeat '0 3 1 1 *'"
    fleet.set("fleet.runs_per_origin", 1)
    fleet.on("Every year.", f"{add}; {add} || true")
    send(fleet, "ada", "Every year.")
    fleet.work()
    fleet.do(None, "Parent.", add)
    origins = [each.event.spec.work_origin for each in records(fleet, "task.added")]
    assert [origin and origin.payer.task for origin in origins] == [None, None, "T-2"]


def test_an_old_reading_is_stale_and_a_tasks_share_of_the_week_leaves_out_the_operators_use(fleet):
    start = utc_now() - timedelta(hours=9)
    common = {"agent": "ada", "runner": "claude", "model": None, "release": "0", "commit": None, "trigger": 1}

    def append(minutes, *events):
        with SqliteEventLog(fleet.instance.log_file, clock=lambda: start + timedelta(minutes=minutes)) as log:
            log.append(AppendRequest(events, "agent/ada"))

    def reading(used):
        reset = start + timedelta(days=3)
        return QuotaReadingRecorded(backend="claude", window="seven_day", utilization=used, resets_at=reset)

    fleet.instance.log_file.unlink()
    for minutes, task, usd, first, last in ((0, "T-1", 3, 10, 12), (120, "T-2", 1, 40, 42)):
        prompt, usage = Prompt(system=(), user=()), Usage(input_tokens=8, cached_tokens=6, cost_usd=usd, billed_usd=0)
        append(minutes, RunStarted(run=task, task=task, prompt=prompt, workdir=f"/{task}", **common), reading(first))
        append(minutes + 30, reading(last), RunFinished(agent="ada", run=task, outcome="ok", usage=usage))
    with fleet.caller() as caller:
        assert [(row.key, row.weekly_quota_pct) for row in budget_report(caller, "task", None, None)] == [
            ("T-1", 3),
            ("T-2", 1),
        ]
    assert "/T-1" in (table := fleet("budget", "report", "--by", "project").stdout)
    assert "75%" in table
    assert "$3.00 notional" in table
    assert fleet.json("budget", "status")["stale"]
    assert "stale" in (shown := fleet("budget", "status").stdout)
    assert "budget.poll" in shown
