"""What an agent with no session is told of the past, and how words to its tasks reach it."""

import pytest
from msgspec.structs import replace

from fleetlog.actors.agent.runners import registry
from fleetlog.actors.operations.chat.messages import clear_conversation
from fleetlog.actors.operations.tasks.remarks import tell_task
from fleetlog.events.errors import Refused
from tests.support.cued import SteppedFleet
from tests.support.live import records, said, send


@pytest.fixture
def fleet(tmp_path):
    with SteppedFleet(tmp_path) as fleetlog:
        fleetlog.init()
        fleetlog.cued_agent("ada")
        yield fleetlog


def prompt_of(fleet, text):
    fleet.on(text, 'printf %s "$PROMPT"')
    send(fleet, "ada", text)
    fleet.work()
    return said(fleet, records(fleet, "message.replied")[-1].event.text)


def test_a_recap_names_the_files_that_were_changed_and_says_that_there_is_more(fleet):
    fleet.set("history.max_messages", "2")
    fleet.chat(None, "echo One.")
    run = fleet.chat(None, "touch notes.md; echo Two.")
    prompt = prompt_of(fleet, "And then?")
    assert (f"- {run} changed: notes.md" in prompt, "Two." in prompt, "One." in prompt) == (True, True, False)
    assert "There are earlier messages" in prompt
    with fleet.operator() as caller:
        clear_conversation(caller, "ada", "main")
    assert "notes.md" not in prompt_of(fleet, "And now?")
    assert not [file for file in (fleet.root / "vault").rglob("*.md") if "notes.md" in file.read_text()]


def test_a_large_paste_becomes_a_file_and_the_rest_stays(fleet):
    fleet.chat(None, "echo Before the paste.")
    paste = "a line of a log\n" * 18_500
    seq = send(fleet, "ada", paste)
    fleet.work()
    prompt = prompt_of(fleet, "What does it say?")
    assert ("Before the paste." in prompt, f".fleetlog/{seq}/message.txt" in prompt, len(prompt) < 20_000) == (
        True,
        True,
        True,
    )
    assert (fleet.root / f"work/ada/.fleetlog/{seq}/message.txt").read_text() == paste
    fleet("audit", "redact", str(seq), "--yes")
    assert not (fleet.root / f"work/ada/.fleetlog/{seq}").exists()


def test_an_agent_knows_what_it_did_last_night(fleet, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    task = fleet.do(folder, "Count the stock", "echo Seven boxes are left.", agent="ada")
    prompt = prompt_of(fleet, "What did you do last night?")
    assert all(each in prompt for each in (f"## {task}, finished", "Count the stock", "Seven boxes are left."))


def test_a_word_that_a_run_cannot_hear_gets_another_run(fleet, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    task = fleet.add(folder, "Paint", 'case "$PROMPT" in *"In blue."*) echo Blue.;; *) echo Red.;; esac')
    command = registry.RUNNERS["command"]
    told = []

    def run(*arguments):
        with fleet.caller() as caller:
            told.extend([] if told else [tell_task(caller, task, "In blue.")])
        return command.run(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.RUNNERS, "command", replace(command, run=run))
        fleet.work()
    assert ("cannot be steered" in told[0].sentence, len(fleet.runs_of(task))) == (True, 2)
    assert said(fleet, records(fleet, "task.completed")[0].event.summary) == "Blue."
    with fleet.operator() as caller, pytest.raises(Refused, match="is done"):
        tell_task(caller, task, "In green.")
