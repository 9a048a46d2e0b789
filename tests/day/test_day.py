"""A whole day on one fleet: ada on Claude Code, bo on Codex and cy on a local model, each in its sandbox."""

import pytest

from tests.day import afternoon, evening, morning
from tests.day.day import Day
from tests.day.wall_clock import WallClock
from tests.support.servers.bot_api import BotApi
from tests.support.servers.model_server import ModelServer
from tests.support.terminal import Terminal


@pytest.fixture
def day(tmp_path, linear, github, bwrap):
    with (
        WallClock(tmp_path / "zones") as clock,
        BotApi() as telegram,
        ModelServer() as claude,
        ModelServer() as codex,
        ModelServer() as ollama,
        Terminal(tmp_path) as fleet,
    ):
        fleet.init()
        (day := Day(fleet, clock, telegram, linear, github, claude, codex, ollama)).populate()
        yield day


@pytest.mark.long
@pytest.mark.timeout(600)
def test_an_operators_day(day, tmp_path):
    for time, step in (
        ("04:00", morning.leave_work_for_the_night),
        ("07:00", morning.read_the_status),
        ("08:00", morning.ask_about_the_digest),
        ("09:00", morning.send_screenshots_and_a_log),
        ("09:30", morning.make_three_issues_ready),
        ("10:15", morning.correct_stop_and_continue),
        ("11:00", morning.approve_a_push_and_answer_a_question),
        ("12:30", afternoon.kill_the_fleet),
        ("14:00", afternoon.run_out_of_quota),
        ("15:30", afternoon.park_a_loop_and_pause),
        ("17:00", evening.revert_a_wrong_fact),
        ("18:00", evening.ask_why_an_issue_shipped),
    ):
        day.strike(time)
        step(day)
    with Terminal(tmp_path / "elsewhere") as elsewhere:
        day.strike("22:00")
        evening.restore_a_backup(day, elsewhere)
        evening.get_one_digest_as_the_clocks_go_back(day)
        assert elsewhere.json("audit", "verify")["ok"]
