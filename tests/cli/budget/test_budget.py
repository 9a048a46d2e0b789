"""`budget record` and `budget status`, with the fleet down."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from fleetlog.actors.operations.status.overview import overview
from fleetlog.events.budget import BackendParked
from fleetlog.events.log.protocol import AppendRequest


@pytest.fixture(autouse=True)
def agents(fleetlog):
    fleetlog.instance.settings_file.write_text('timezone = "Asia/Tokyo"\n[agents.ada]\n[agents.bo]\n')


def record(fleetlog, window, used, left):
    reset = (datetime.now(UTC) + left).isoformat()
    fleetlog("budget", "record", "--backend", "claude", "--window", window, "--utilization", used, "--resets-at", reset)


def test_status_gives_each_windows_pace_and_each_tiers_verdict(fleetlog):
    record(fleetlog, "five_hour", "30", timedelta(hours=1))
    record(fleetlog, "seven_day", "23.1%", timedelta(hours=126))
    status = fleetlog.json("budget", "status")
    assert (status["backend"], status["enabled"], status["hard_cap_pct"]) == ("claude", True, 95)
    figures = ("utilization", "reference", "pace_target", "delta", "pace_delta")
    assert {window["key"]: [window[name] for name in figures] for window in status["windows"]} == {
        "five_hour": pytest.approx([30, 80, 76, -50, -46], abs=0.3),
        "seven_day": pytest.approx([23.1, 25, 23.75, -1.9, -0.65], abs=0.3),
    }
    blocked = {tier for tier, verdict in status["tier_verdicts"].items() if not verdict["allowed"]}
    assert blocked == {"2do:low", "linear:medium", "linear:unset", "linear:low"}
    low = status["verdicts"]["low"]
    assert (low["governing_window"], low["ceiling"]) == ("seven_day", pytest.approx(22.8, abs=0.1))


def test_budget_status_has_the_shape_and_figures_of_agentforges(fleetlog, third_party):
    expected = json.loads(third_party("cases/budget-status.json").read_text())

    def check(ours, theirs, key=None):
        if isinstance(theirs, dict):
            for name in theirs:
                check(ours[name], theirs[name], name)
        elif isinstance(theirs, list):
            for pair in zip(ours, theirs, strict=True):
                check(*pair)
        elif key not in ("reason", "resets_at"):
            assert ours == (pytest.approx(theirs, abs=0.3) if isinstance(theirs, float) else theirs), key

    record(fleetlog, "five_hour", "12", timedelta(hours=2.5))
    record(fleetlog, "seven_day", "46%", timedelta(days=3.5))
    check(fleetlog.json("budget", "status"), expected)


def test_a_reading_whose_window_has_reset_no_longer_counts(fleetlog):
    record(fleetlog, "five_hour", "99", timedelta(hours=1))
    assert "waits" in fleetlog("budget", "status").stdout
    record(fleetlog, "five_hour", "99", timedelta(seconds=-1))
    status = fleetlog.json("budget", "status")
    assert (status["windows"], status["verdicts"]["low"]["allowed"]) == ([], True)


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        *(("--utilization", value, "not a percentage") for value in ("lots", "nan", "inf", "")),
        ("--utilization", "-1", "not a number from 0"),
        ("--window", "month", "not a window"),
        ("--backend", "cluade", 'Did you mean "claude"?'),
        ("--resets-at", "01/02/2027", "ambiguous"),
        ("--resets-at", "3d", "cannot reset as late"),
    ],
)
def test_a_bad_reading_is_refused(fleetlog, option, value, cause):
    options = {"--window": "five_hour", "--utilization": "5", option: value}
    assert cause in fleetlog.refused("budget", "record", *(f"{name}={typed}" for name, typed in options.items()))


def test_a_parking_is_shown_only_while_an_agent_uses_its_account(fleetlog):
    def shown():
        status = fleetlog.json("budget", "status")
        with fleetlog.caller() as caller:
            home = overview(caller, caller.now())
        holds = [hold["subject"] for hold in status["holds"]]
        return holds, list(status["hard_limits"]), [hold.subject for hold in home.holds]

    with fleetlog.caller() as caller:
        until = caller.now() + timedelta(minutes=30)
        caller.log.append(AppendRequest([BackendParked(backend="claude", outcome="login", until=until)], caller.by))
    fleetlog.set("agents.ada.login_dir", "/logins/work")
    assert shown() == (["claude"], ["claude"], ["claude"])
    fleetlog.set("agents.bo.login_dir", "/logins/work")
    assert shown() == ([], [], [])
    assert "parked" not in fleetlog("budget", "status").stdout
