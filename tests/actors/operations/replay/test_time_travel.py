from datetime import UTC, datetime

import pytest

from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from fleetlog.events.log.folds import SNAPSHOT_EVERY


def test_each_read_gives_at_a_seq_and_at_a_time_what_it_gave_then(fleetlog):
    reads = [("task", "list"), ("vault", "list"), ("vault", "search", "kiwi"), ("vault", "read", "a.md")]

    def answers(*when):
        budget = fleetlog.json("budget", "status", *when)
        status = fleetlog.json("status", *when)
        facts = budget["hard_cap_pct"], [w["utilization"] for w in budget["windows"]], status["paused"], status["tasks"]
        return [fleetlog.json(*read, *when) for read in reads], facts, [agent["name"] for agent in status["agents"]]

    def change(number, *commands):
        (fleetlog.root / "vault/a.md").write_text(f"kiwi {number}")
        fleetlog("agent", "create", f"agent{number}")
        fleetlog("budget", "record", "--window", "week", "--utilization", number, "--resets-at", "3d")
        for command in commands:
            fleetlog(*command)
        fleetlog("vault", "history")

    change(1, ("task", "add", "One"), ("vault", "write", "--content", "A kiwi."))
    then, seq, time = answers(), fleetlog.json("status")["seq"], datetime.now(UTC).isoformat()
    later = (
        ("vault", "write", "--content", "Two kiwis.", "--supersedes", "F-1"),
        ("config", "set", "budget.hard_cap_pct", 50),
    )
    change(2, ("task", "done", 1), ("pause",), *later)
    with fleetlog.caller() as caller:
        for _ in range(SNAPSHOT_EVERY + 1):
            add_task(caller, TaskDraft(title="Enough for a snapshot"))
    assert answers("--at", seq) == then == answers("--at", time)
    assert fleetlog.json("status")["paused"] is True
    assert "had no" in fleetlog.refused("vault", "read", "a.md", "--at", "yesterday")
    assert "1 to" in fleetlog.refused("status", "--at", 99999)
    assert "not a time" in fleetlog.refused("status", "--at", "lately")


@pytest.mark.xdist_group("history")
def test_status_shows_who_was_working(history):
    [started] = (e["seq"] for e in history.events("--type", "run.started") if e["data"]["run"] == history.job)
    status = history.json("status", "--at", started)
    assert (status["running"], status["pid"], status["seq"]) == (True, None, started)
    assert [status["agents"][0][key] for key in ("state", "runs", "runs_24h")] == ["working", [history.job], 1]
    assert history.json("status", "--at", "now")["running"] is False
