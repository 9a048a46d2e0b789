import subprocess
from datetime import UTC, datetime

import pytest

from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.tasks import TaskFailed, TaskParked
from fleetlog.events.text import Text
from tests.support.screen import Screen
from tests.support.terminal import eventually


@pytest.fixture
def board(fleetlog):
    fleetlog.instance.settings_file.write_text('timezone = "America/Toronto"\n[agents.ada]\n[agents.bo]\n')
    return fleetlog


def ids(board, *options):
    return [task["id"] for task in board.json("task", "list", *options)]


def test_a_task_from_add_to_done(board):
    options = ["--agent", "ADA", "--priority", "High", "--star", "--due", "2031-01-31 09:00", "--repeat", "Weekly"]
    assert board("task", "add", "Report", *options, "--notes", "-", stdin="Sum it up.").stdout == "T-1\n"
    board("task", "add", "Review", "--file", "docs\\guide.md")
    [first, second] = board.json("task", "list")
    fixed = {"list": "ada", "priority": "high", "starred": True, "due": "2031-01-31T14:00:00Z", "repeat": "weekly"}
    assert fixed.items() <= first.items()
    assert (first["notes"], second["files"], ids(board, "--status", "active")) == (
        "Sum it up.",
        ["docs/guide.md"],
        ["T-2"],
    )
    claim = board("task", "claim", "t-2", "--agent", "bo").stdout.strip()
    assert "held by bo" in board.refused("task", "claim", "T-2", "--agent", "ada")
    assert "does not hold" in board.refused("task", "done", "T-2", "--agent", "ada")
    board("task", "release", "T-2")
    assert "nobody holds it" in board.refused("task", "done", "T-2", "--agent", "bo")
    board("task", "claim", "T-2", "--agent", "bo")
    assert "has ended" in board.refused("task", "done", "T-2", "--claim", claim)
    board("task", "done", "T-2")
    assert (ids(board), board.json("task", "show", "2")["status"]) == (["T-1"], "done")
    board("task", "update", "T-1", "--no-star", "--repeat", "", "--due", "none", "--priority", "none")
    cleared = {"starred": False, "repeat": None, "due": None, "priority": "unset", "notes": "Sum it up."}
    assert cleared.items() <= board.json("task", "show", "T-1").items()
    board("task", "remove", "T-1")
    assert ids(board, "--status", "all") == ["T-2"]


def test_bad_input_names_its_cause_and_stores_nothing(board):
    board("task", "add", "One")
    board("task", "add", "Two", "--after", "T-1")
    before = board.events()
    for arguments, cause in [
        (("update", "T-1", "--after", "T-2"), "cycle"),
        (("add", "x", "--after", "T-9"), "no task 'T-9'"),
        (("add", "x", "--agent", "adda"), 'Did you mean "ada"'),
        (("add", "x", "--repeat", "99 * * * *"), "minute"),
        (("add", "x", "--due", "03/04/2031"), "ambiguous"),
        (("add", "x", "--file", "../outside"), "outside the task's project"),
        (("add", "x", "--script", "rm"), "not in fleet.toml"),
        (("add", "x", "--max-usd", "0"), "above zero"),
        (("add", " "), "empty"),
        (("add", "x", "--due", "January"), "no day"),
        (("add", "x", "--due", "march 2031"), "no day"),
        (("claim", "T-1", "--agent", "ada", "--lease", "soon"), "not a duration"),
    ]:
        assert cause in board.refused("task", *arguments)
    assert board.events() == before


def test_a_tasks_files_count_from_the_repository_around_it(board):
    (source := board.folder / "shop/src").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", source.parent], check=True)
    board("task", "add", "Inside", "--file", "api.py", cwd=source)
    board("task", "add", "Outside", "--file", "src/", "--project", source.parent)
    board("task", "claim", "T-1", "--agent", "ada")
    assert "src/api.py is locked by T-1 (ada)" in board.refused("task", "claim", "T-2", "--agent", "bo")


def test_the_operator_can_skip_for_ever_and_start_a_series_again(board):
    board("task", "add", "Daily", "--repeat", "daily", "--due", "2031-01-10T09:00Z")
    for _ in range(3):
        board("task", "skip", "T-1")
    assert board.json("task", "show", "T-1")["status"] == "open"
    board("task", "update", "T-1", "--due", "2031-01-10T09:00Z")
    assert board.json("task", "show", "T-1")["due"] == "2031-01-10T09:00:00Z"


def test_the_queue(board):
    assert [board("queue", "add", text, "--notify-on", "always").stdout for text in "ab"] == ["T-1\n", "T-2\n"]
    board("task", "add", "Not queued")
    board("queue", "remove", "T-1")
    assert [(task["title"], task["list"]) for task in board.json("queue", "list")] == [("b", "ada")]
    assert "does not wait" in board.refused("queue", "remove", "T-3")
    assert "--yes" in board.refused("queue", "clear")
    board("queue", "clear", "--yes")
    assert ids(board) == ["T-3"]


def test_the_schedule_lists_what_runs_by_itself(board):
    board("config", "set", "scripts.backup", "echo saved")
    board("task", "add", "Back up", "--script", "backup", "--repeat", "30 2 * * *", "--due", "2031-07-01 02:30")
    board("task", "add", "Undated")
    beat, script, checkup = board.json("schedule")
    assert checkup["kind"] == "checkup"
    assert (beat["every"], script["kind"], script["next"]) == ("5m", "script", "2031-07-01T06:30:00Z")


def test_a_parked_task_still_says_why_it_last_failed(board):
    board("task", "add", "Report")
    failed = TaskFailed(
        task="T-1", agent="ada", title=Text.of("Report"), reason=Text.of("No printer."), retry_at=datetime.now(UTC)
    )
    parked = TaskParked(task="T-1", reason=Text.of("It made no progress."), runs=3, cost_usd=None)
    with SqliteEventLog(board.instance.log_file) as log:
        log.append(AppendRequest([failed, parked], "operator"))
    assert "trouble   It made no progress.\n  last try  No printer." in board("task", "show", "T-1").stdout
    board("task", "release", "T-1")
    assert board.json("task", "show", "T-1")["last_failure"] is None


def test_the_resolved_time_is_shown(board):
    added = board("task", "add", "Triage", "--repeat", "every weekday at 9", "--due", "1 feb 2031")
    assert (added.stdout, added.stderr.strip()) == (
        "T-1\n",
        "T-1 is due Mon 2031-02-03 09:00:00 EST. It repeats (0 9 * * mon-fri), next on Tue 2031-02-04 09:00:00 EST.",
    )
    updated = board("task", "update", "T-1", "--repeat", "none", "--due", "5.30pm on 2 feb 2031")
    assert updated.stdout == "T-1 is due Sun 2031-02-02 17:30:00 EST.\n"
    assert board("task", "defer", "T-1", "2031-03-01 noon").stdout == "T-1 rests until Sat 2031-03-01 12:00:00 EST.\n"


def test_only_a_person_is_told_that_a_task_from_outside_a_repository_works_in_the_agents_directory(board):
    done = board("task", "add", "Write a note", cwd=board.home)
    assert (done.stdout, done.stderr) == ("T-1\n", "")
    subprocess.run(["git", "init", "--quiet", shop := board.folder / "shop"], check=True)
    cases = [
        ([], board.home, True),
        (["--list", "people"], board.home, False),
        (["--project", shop], board.home, False),
        ([], shop, False),
    ]
    for number, (options, folder, is_told) in enumerate(cases, 2):
        with Screen(board, "task", "add", "Write a note", *options, cwd=folder) as screen:
            eventually(lambda: f"T-{number}" in screen.text.split("\n"))  # noqa: B023
            assert ("the agent works in its own work directory" in screen.text) == is_told
