import re
import subprocess
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from fleetlog.actors.agent import run_plan
from fleetlog.actors.agent.recheck import recheck
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.scheduling import jobs
from tests.support.servers.model_server import Step

pytestmark = pytest.mark.xdist_group("history")


def test_a_receipt_has_the_files_that_the_run_changed_and_no_others(history):
    [diff] = [step["data"]["diff"] for step in history.json("replay", history.job)["steps"] if "diff" in step["data"]]
    assert re.findall(r"^\+\+\+ b/(.*?)\t?$", diff, re.MULTILINE) == ["a.txt", "b *.txt"]
    staged = subprocess.run(["git", "ls-files"], cwd=history.folder / "shop", capture_output=True, env=history.env)
    assert staged.stdout == b"a.txt\n"


def test_it_plays_by_steps_and_trace_show_is_the_last_run(history):
    whole = history("replay", history.job).stdout
    assert history("replay", history.job, "--step", stdin="\n" * 5).stdout == whole
    assert history("replay", history.job, "--speed", 100).stdout == whole
    stopped = history("replay", history.job, "--step", stdin="\n\nq\n").stdout
    assert (whole.startswith(stopped), "wrote" in stopped, "changed files" in stopped) == (True, True, False)
    assert history.json("trace", "show")["id"] == history.private
    assert history.job in history.refused("replay", f"r{int(history.job[1:]) - 1}")


def test_the_page_stands_alone_and_a_models_text_stays_text(history):
    tags, addresses, parser = set(), set(), HTMLParser()
    parser.handle_starttag = lambda tag, pairs: (
        tags.add(tag),
        addresses.update(v for k, v in pairs if k in ("href", "src")),
    )
    parser.feed(page := history("replay", history.hostile, "--format", "html").stdout)
    assert not tags & {"script", "link", "img", "iframe"}
    assert {address[0] for address in addresses} == {"#"}
    assert ("&lt;script&gt;alert(1)" in page, "\x1b" in page) == (True, False)


def test_check_passes_on_the_same_code_and_names_the_first_difference(history, monkeypatch):
    assert history("replay", history.job, "--check").stdout.count(": same") == 4

    def differences():
        with history.caller() as caller:
            return {check.name: check.today for check in recheck(caller, receipt(caller, history.job)) if check.differs}

    with monkeypatch.context() as changed:
        changed.setattr(run_plan, "WORDING", replace(run_plan.WORDING, identity="You are a teapot."))
        assert differences() == {"prompt": "line 1: You are a teapot."}
    with monkeypatch.context() as changed:
        changed.setattr(jobs, "_apply_signal", lambda transition, *_: transition.skip())
        assert differences()["ending"].startswith("task.skipped")
    monkeypatch.setattr(gate, "judge", lambda *_, **__: gate.BudgetVerdict(allowed=False, reason="no", source="2do"))
    assert "allowed=False" in differences()["verdict and claim"]


def test_a_fork_works_at_the_recorded_commit_and_touches_neither_the_repository_nor_the_fleet(history, tmp_path):
    (persona := tmp_path / "terse.md").write_text("Be a limpet.")
    script = "grep -c limpet; cat a.txt; git remote; git branch forked; fleetlog pause; "
    script += "echo x > c.txt; echo TASK_FAIL"
    before = history.json("status")["seq"]
    compared = history.json("fork", history.job, "--command", f"sh -c '{script}'", "--persona", persona)
    assert (compared["original"]["reply"], compared["fork"]["reply"]) == ("TASK_DONE", "1\nold\nTASK_FAIL")
    assert ("+new" in compared["original"]["diff"], "b/c.txt" in compared["fork"]["diff"]) == (True, True)
    assert [event["type"] for event in history.events("--after", before)] == ["budget.settled", "fork.finished"]
    assert not any((history.folder / "shop" / path).exists() for path in ("c.txt", ".git/refs/heads/forked"))
    assert re.search(r"TASK_DONE +│ TASK_DONE", history("fork", history.job).stdout)
    assert "no file" in history.refused("fork", history.job, "--persona", "nobody")


def test_a_fork_gives_real_claude_code_another_model_and_counts_against_the_caps(fleetlog, models):
    models.create_agent(fleetlog, "ada", "claude")
    fleetlog("chat", "ada", "Note the dugong.")
    models.script = lambda prompt: [Step("On it.", "echo dugong > note.txt"), Step(f"Heard: {'the dugong' in prompt}")]
    fork = fleetlog.json("fork", fleetlog.json("runs")[0]["id"], "--model", "claude-haiku-4-5")["fork"]
    assert (fork["reply"], "+dugong" in fork["diff"], len(fork["steps"])) == ("Heard: True", True, 1)
    assert (models.requests[-1]["model"], fork["cost_usd"] > 0) == ("claude-haiku-4-5", True)
    fleetlog("config", "set", "caps.fleet_day_usd", 0.0001)
    assert "fleet_day_usd" in fleetlog("fork", fleetlog.json("runs")[0]["id"], exit=1).stderr
