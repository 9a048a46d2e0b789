"""Speaking to a task, and its questions, from the command line and the slash commands."""

import json

import pytest

from fleetlog.actors.gateway.tools.tasks import task_tell
from fleetlog.actors.operations.chat.session_commands import SessionCommandContext
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from fleetlog.actors.operations.tasks.remarks import remarks_to
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.tasks import TaskAsked
from fleetlog.events.text import Text


@pytest.fixture
def caller(fleetlog):
    fleetlog.command_agent("ada", "true")
    with fleetlog.caller() as caller:
        yield caller


def add_asking_task(caller, question):
    task = add_task(caller, TaskDraft(title="Order the tiles", agent="ada"))
    caller.log.append(AppendRequest([TaskAsked(task=task, agent="ada", question=Text.of(question))], "ada"))
    return task


def test_an_open_question_is_shown_until_it_is_answered(fleetlog, caller):
    task = add_asking_task(caller, "Which colour?")
    for command in (("status",), ("task", "list"), ("task", "show", task)):
        assert "Which colour?" in fleetlog(*command).stdout
    assert "next run" in fleetlog("task", "answer", task, "-", stdin="Green.").stdout
    assert "no open question" in fleetlog.refused("task", "answer", task, "Blue.")
    fleetlog("task", "tell", task, "And matt.")
    assert "(waiting)" in fleetlog("task", "show", task).stdout
    shown = json.loads(fleetlog("task", "show", task, "--format", "json").stdout)
    assert shown["question"] is None
    assert [(r["question"], r["text"]) for r in shown["remarks"]] == [("Which colour?", "Green."), (None, "And matt.")]


def test_answer_needs_an_id_only_when_several_tasks_ask(caller):
    run = SessionCommandContext(caller, SessionId("ada", "main")).run_command
    first, second = add_asking_task(caller, "Which colour?"), add_asking_task(caller, "How many?")
    assert "How many?" in run("/status").text
    for typed, refusal in (
        ("/answer Green", "Several tasks ask"),
        (f"/answer {first}", "answer too"),
        ("/tell", "Name"),
    ):
        with pytest.raises(Refused, match=refusal):
            run(typed)
    run(f"/answer {first.lower()} Green")
    run("/answer 1 box")
    run(f"/tell {second} Or two")
    task_tell(caller, second, "No, three")
    assert [each.text for each in remarks_to(caller, first)] == ["Green"]
    assert [each.text for each in remarks_to(caller, second)] == ["1 box", "Or two", "No, three"]
    with pytest.raises(Refused, match="No task has an open question"):
        run("/answer Yes")
