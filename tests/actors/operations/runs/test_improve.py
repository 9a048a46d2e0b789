import pytest

from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.runs import Prompt, RunFinished, RunStarted, ToolCalled, ToolReturned
from fleetlog.events.text import Text
from tests.support.live import send


@pytest.fixture
def ran(fleetlog):
    fleetlog("agent", "create", "ada")

    def ran(calls="", **ending):
        """Each word is a call, as TOOL:ARGUMENTS, with a ! if it failed."""
        run = f"r{(seq := send(fleetlog, 'ada', 'Go.'))}"
        facts = {"runner": "claude", "model": None, "release": "0", "workdir": "/", "commit": None}
        started = RunStarted(agent="ada", run=run, trigger=seq, prompt=Prompt(system=(), user=()), **facts)
        events = []
        for number, word in enumerate(calls.split()):
            name, _, arguments = word.rstrip("!").partition(":")
            events.append(ToolCalled(run=run, call=str(number), name=name, arguments=Text.of(arguments)))
            events.append(ToolReturned(run=run, call=str(number), output=Text.of(""), is_error="!" in word))
        with fleetlog.caller() as caller:
            [start] = caller.log.append(AppendRequest([started], "agent/ada", seq))
            finished = RunFinished(agent="ada", run=run, **{"outcome": "ok", **ending})
            caller.log.append(AppendRequest([*events, finished], "agent/ada", start.seq))
        return run

    return ran


def test_each_detector_finds_its_pattern_and_not_one_just_under_its_threshold(fleetlog, ran):
    ran("Read:a Read:a Read:a Read:b Read:a Agent:x! Bash:1! Bash:2!")
    ran(" ".join(f"Bash:{number}{'!' * (number < 3)}" for number in range(13)))
    ran(outcome="stopped"), ran(outcome="interrupted", drained=True)
    assert fleetlog.json("improve") == []
    expected = {
        "repeated-tool-use": ("Read", 4, [ran("Read:b Read:a Read:a Read:a Read:a")]),
        "subagent-block": ("Agent", 2, [ran("Agent:x! Agent:y!")]),
        "tool-failure-density": ("Bash", 3, [ran(" ".join(f"Bash:{n}{'!' * (n < 3)}" for n in range(12)))]),
        "closure-anomaly": ("timeout", 2, [ran(outcome="timeout"), ran(outcome="timeout")][::-1]),
    }
    found = fleetlog.json("improve", "scan")
    assert {card["pattern"]: (card["subject"], card["count"], card["runs"]) for card in found} == expected
    assert fleetlog.json("improve", "cards", "list") == []
    assert len(fleetlog.json("improve", "scan", "--only", "Subagent-Block, closure-anomaly")) == 2
    assert "There are" in fleetlog.refused("improve", "scan", "--only", "loops")


def test_a_card_goes_through_triage_a_proposal_and_a_case_and_reopens(fleetlog, ran):
    first = ran(outcome="timeout")
    for _ in range(2):
        fleetlog("improve", "scan", "--write")
    assert len(fleetlog.events("--type", "card.found")) == 1
    assert f"fleetlog replay {first}" in fleetlog("improve", "propose", "c-1").stdout
    assert "agents.ada.timeout" in (fleetlog.root / "vault/Improvements/C-1.md").read_text()
    assert fleetlog("improve", "eval-gen", 1).stdout == "E-1\n"
    fleetlog("improve", "cards", "triage", "C-1", "--note", "Raised it.", "--status", "resolved")
    assert fleetlog.json("improve", "eval-run")[0]["result"] == "waiting"
    ran()
    assert fleetlog.json("improve", "eval-run", "E-1")[0]["result"] == "passed"
    assert [card["status"] for card in fleetlog.json("improve", "scan", "--write")] == ["resolved"]

    again = ran(outcome="timeout")
    assert fleetlog.json("improve", "eval-run", exit=1)[0]["recurrences"] == [again]
    fleetlog("improve", "scan", "--write")
    [card] = fleetlog.json("improve", "cards", "list", "--status", "open", "--severity", "medium")
    assert (card["id"], card["notes"]) == ("C-1", ["Raised it."])
    assert "C-1" in fleetlog.refused("improve", "cards", "show", "C-9")
    assert "0 to 1" in fleetlog.refused("improve", "eval-gen", "C-1", "--evidence-row", 2)
