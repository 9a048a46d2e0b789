from dataclasses import replace

import pytest

from fleetlog.actors.operations.principal import Principal
from fleetlog.actors.operations.replay.why import why
from tests.support.live import send


@pytest.mark.xdist_group("history")
def test_the_chain_leads_from_a_persons_message_through_the_verdict_to_the_task_done(history):
    kinds = [link["type"] for link in history.json("why", history.job)["chain"] if link["type"] != "run.finished"]
    expected = "message.received run.started task.added budget.verdict task.claimed run.started change.proposed"
    assert kinds == [*expected.split(), "work.kept", "task.completed"]
    for event in history.events("--type", "task.added", "--type", "task.claimed")[:2]:
        assert history.job in history.json("why", event["seq"])["runs"]
    told = history("why", "renew").stdout
    for words in ("The operator wrote to bo", "bo added T-1 for ada", "ada completed T-1", "Cost: unknown, in 1 run"):
        assert words in told


@pytest.mark.xdist_group("history")
def test_a_private_conversation_is_told_only_to_the_operator_and_its_agent(history):
    with history.caller() as caller:
        askers = (
            caller,
            *(replace(caller, principal=Principal(agent)) for agent in ("bo", "ada")),
            caller.acting_for("telegram/1"),
        )
        assert ["wombat" in str(why(asker, history.private[1:])) for asker in askers] == [True, True, False, False]
        step = next(e["seq"] for e in history.events("--stream", f"run/{history.private}"))
        assert "wombat" not in str(why(askers[2], str(step)))


def test_what_has_not_run_says_what_holds_it_and_until_when(fleetlog):
    fleetlog("agent", "create", "ada")
    for title, *options in (
        ["Held", "--file", "src"],
        ["Locked", "--file", "src/a.py"],
        ["After", "--after", 1],
        ["Cool"],
        ["Gated"],
    ):
        fleetlog("task", "add", title, *options)
    fleetlog("task", "claim", 1, "--agent", "ada")
    fleetlog("task", "fail", 4)
    assert fleetlog.json("why", "T-5")["holdup"]["reason"] == "the fleet is down"
    fleetlog("budget", "record", "--window", "seven_day", "--utilization", 60, "--resets-at", "4d")
    expected = {
        "T-1": ("ada holds it", True),
        "T-2": ("src is locked by T-1", False),
        "T-3": ("waits for T-1", False),
        "T-4": ("cools down", True),
        "T-5": ("at or over the ceiling", True),
    }
    for task, (reason, has_an_end) in expected.items():
        block_reason = fleetlog.json("why", task)["holdup"]
        assert (reason in block_reason["reason"], block_reason["until"] is not None) == (True, has_an_end), block_reason
    fleetlog("pause")
    assert "Now: the fleet is paused." in fleetlog("why", send(fleetlog, "ada", "Hello")).stdout


def test_an_unknown_or_ambiguous_reference_lists_what_is_near(fleetlog):
    for title in ("Deploy the shop", "Deploy the blog"):
        fleetlog("task", "add", title)
    assert "T-1 (Deploy the shop); T-2 (Deploy the blog)" in fleetlog.refused("why", "deploy")
    assert "T-2 (Deploy the blog)" in fleetlog.refused("why", "T-22")
    for wrong in ("", "0", "9" * 30, "r0", "'\"%"):
        assert fleetlog.refused("why", wrong)
