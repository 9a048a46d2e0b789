"""Looking back on the day, and keeping it."""

import re
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from fleetlog.events.money import format_usd
from tests.day.day import CY, last_request
from tests.support.servers.bot_api import OWNER
from tests.support.servers.model_server import Step
from tests.support.terminal import eventually

MEMORY = "Agents/cy/memory.md"


def revert_a_wrong_fact(day):
    fleet, file, edited = day.fleet, day.fleet.instance.vault / MEMORY, Event()
    file.write_text(known := "The shop opens at nine.\n")
    eventually(lambda: fleet.json("vault", "history", MEMORY)[-1]["diff"][-1:] == [f"+{known.strip()}"])
    wrong = {"target": "hot", "content": f"{known}We deploy on Fridays.\n"}
    saving = Step("Saving.", tool="memory_update", arguments=wrong, held=edited), Step("Noted.")
    asked = day.telegram.write(cue := day.on("Remember when we deploy.", *saving), CY)
    eventually(lambda: cue in last_request(day.ollama))
    file.write_text(mine := f"Kim likes short answers.\n{known}")
    edited.set()
    assert day.telegram.answers(asked)[0]["text"] == "Noted."
    assert file.read_text() == f"{mine}We deploy on Fridays.\n"

    *_, operators, cys = fleet.json("vault", "history", MEMORY)
    assert (operators["by"], operators["diff"]) == ("outside", ["+Kim likes short answers."])
    assert (cys["by"], cys["diff"]) == ("agent/cy", ["+We deploy on Fridays."])
    fleet("vault", "revert", cys["seq"])
    assert file.read_text() == mine


def ask_why_an_issue_shipped(day):
    fleet = day.fleet

    def effects():
        writes = [name for name in day.linear.operations if name != "Poll"]
        return day.model_calls, len(day.telegram.sent), writes, [c for c in day.github.calls if c[0] != "GET"]

    day.settle()
    before, told = effects(), fleet("why", "OPS-1").stdout
    first, second = (started.run for started in day.events("run.started", task="OPS-1"))
    cost = sum(day.events("run.finished", run=run)[0].usage.cost_usd for run in (first, second))
    story = ("Ready", f"started run {first}", "Push the rounding?", f"Telegram user {OWNER} approved", "Always down.")
    story += (f"started run {second}", "is merged", "to Done")
    story += (f"Cost: ${cost:.4f} notional, in 2 runs", f"replay {second}")
    assert re.search(".*".join(map(re.escape, story)), told, re.DOTALL), told
    receipt = fleet("replay", first).stdout
    for shown in ("You are ada", "Title: Round the discount", "request_approval", "git push -q origin HEAD"):
        assert shown in receipt
    report = fleet.json("budget", "report")
    assert effects() == before

    [issue] = [row for row in report["issue"] if row["key"] == "OPS-1"]
    assert issue["cost_usd"] == pytest.approx(cost)
    runs, total = (sum(row[column] or 0 for row in report["agent"]) for column in ("runs", "cost_usd"))
    assert f"Last 24 h: {runs} runs, ~{format_usd(total)} (" in day.telegram.ask("/status")["text"]
    assert runs == len(day.events("run.started"))


def restore_a_backup(day, elsewhere):
    def state():
        tasks = [entry for entry in day.fleet.json("schedule") if entry["task"] or entry["kind"] == "digest"]
        spend = day.fleet.json("budget", "report")["agent"]
        return day.fleet("vault", "read", MEMORY).stdout, tasks, spend

    day.settle()
    day.fleet("backup", file := day.fleet.folder / "fleet.zip", "--with-env")
    before = state()
    day.fleet("down")
    sent, calls, comments = len(day.telegram.sent), day.model_calls, list(map(day.comments, day.issues))

    day.sit_at(elsewhere)
    elsewhere("restore", file, "--dir", elsewhere.root)
    assert state() == before
    elsewhere("up", "--detach")
    assert elsewhere.json("status")["paused"]
    elsewhere("resume")
    day.settle()
    assert [post["text"] for post in day.telegram.sent[sent:] if not post["reply_to"]] == ["Fleetlog restarted."]
    assert len(day.telegram.sent) == sent + 2
    assert (day.model_calls, list(map(day.comments, day.issues))) == (calls, comments)


def get_one_digest_as_the_clocks_go_back(day):
    """It is moved into the hour that comes twice."""
    day.fleet.set("telegram.digest", '"01:00"')
    day.strike("02:00", tomorrow=True, goes_back=(change := datetime.now(UTC) + timedelta(seconds=4)))
    eventually(lambda: len(day.posts("Digest for")) == 2 and datetime.now(UTC) > change)
    day.settle()
    today, tomorrow = (day.clock.midnight + timedelta(days=number) for number in range(2))
    titles = [post["text"].partition("\n")[0] for post in day.posts("Digest for")]
    assert titles == [f"Digest for {date:%A %d %B}" for date in (today, tomorrow)]
    [digest] = [entry for entry in day.fleet.json("schedule") if entry["kind"] == "digest"]
    following = datetime.fromisoformat(digest["next"]).astimezone(day.zone)
    assert f"{following:%F %H:%M}" == f"{tomorrow + timedelta(days=1):%F} 01:00"
