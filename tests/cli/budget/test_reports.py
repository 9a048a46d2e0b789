import csv
import io
from datetime import UTC, datetime

import pytest

from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.runs import Prompt, RunFinished, RunStarted, Usage


@pytest.fixture
def board(fleetlog):
    fleetlog.instance.settings_file.write_text('timezone = "America/Toronto"\n[agents.ada]\n[agents.bo]\n')
    return fleetlog


def test_the_report_counts_local_days_and_its_csv_holds_no_formula(board):
    board("task", "add", "=HYPERLINK(1)")
    common = {"agent": "ada", "runner": "claude", "model": "@m", "release": "0", "workdir": "/", "commit": None}
    for hour, task, cost in [(4, "T-1", 1.5), (5, None, None)]:
        with SqliteEventLog(
            board.instance.log_file, clock=lambda hour=hour: datetime(2031, 1, 2, hour, tzinfo=UTC)
        ) as log:
            started = RunStarted(run=f"r{hour}", trigger=1, prompt=Prompt(system=(), user=()), task=task, **common)
            finished = RunFinished(agent="ada", run=f"r{hour}", outcome="ok", usage=Usage(cost_usd=cost))
            log.append(AppendRequest([started, finished], "agent/ada"))
    rows = list(csv.DictReader(io.StringIO(board("budget", "report", "--format", "csv").stdout)))
    assert [(row["by"], row["key"], row["cost_usd"], row["title"]) for row in rows] == [
        ("agent", "ada", "1.5", ""),
        ("task", "T-1", "1.5", "'=HYPERLINK(1)"),
        ("task", "chat", "", ""),
        ("model", "'@m", "1.5", ""),
        ("day", "2031-01-01", "1.5", ""),
        ("day", "2031-01-02", "", ""),
        ("project", "/", "1.5", ""),
    ]
    assert "$1.50 or more" in board("budget", "report", "--by", "agent").stdout
    assert board("budget", "report", "--by", "issue").stderr == "No run on a Linear issue counts in that time.\n"


@pytest.mark.parametrize("reading", [(), ("--resets-at", "-1h"), ("--resets-at", "2d")])
def test_a_chart_is_drawn_whatever_is_known(board, reading):
    board("budget", "chart", "--out", "empty.svg")
    assert "no reading" in (board.folder / "empty.svg").read_text()
    board("budget", "record", "--backend", "codex", "--window", "7d", "--utilization", "120", *reading)
    board("budget", "chart")
    assert (board.folder / "budget.png").read_bytes().startswith(b"\x89PNG")
    assert ".png or .svg" in board.refused("budget", "chart", "--out", "budget.gif")
