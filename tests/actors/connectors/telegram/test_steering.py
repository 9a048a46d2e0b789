"""Steering a turn, and speaking to a task, from Telegram."""

from threading import Event

import pytest

from tests.support.live import records, said, wait_for
from tests.support.loop_fleet import SETTINGS
from tests.support.servers.bot_api import BotApi
from tests.support.servers.model_server import ModelServer, Step
from tests.support.terminal import Terminal, eventually

pytestmark = pytest.mark.xdist_group("telegram_steering")
ADA = 11


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    with BotApi() as telegram, ModelServer() as models, Terminal(tmp_path_factory.mktemp("steering")) as fleetlog:
        fleetlog("init", "--non-interactive")
        (file := fleetlog.instance.settings_file).write_text(file.read_text() + SETTINGS)
        fleetlog.set("agents.ada.thread_id", ADA)
        models.provide(fleetlog)
        telegram.connect(fleetlog)
        fleetlog("up", "--detach")
        yield fleetlog, telegram, models


def test_a_message_during_a_turn_is_marked_as_waiting_then_seen_and_one_that_cannot_steer_says_so(parts):
    _, telegram, models = parts
    models.on("Paint it.", Step("Mixing the paint.", tool="ls", held=(held := Event())))
    models.on("Make it blue.", Step("It is blue."))
    models.on("/tmp is full", Step("Emptied."))
    first = telegram.write("Paint it.", thread=ADA)
    eventually(lambda: models.requests)
    steer = telegram.write("Make it blue.", thread=ADA)
    eventually(lambda: telegram.reactions.get(steer["message_id"]) == "✍")
    queued = telegram.write("/tmp is full", thread=ADA)
    telegram.posted("Queued: ada cannot take this")
    held.set()

    assert telegram.answers(first)[0]["text"] == "It is blue."
    assert telegram.answers(queued)[0]["text"] == "Emptied."
    eventually(lambda: telegram.reactions == {steer["message_id"]: "👀"})
    eventually(
        lambda: [sent["text"] for sent in telegram.sent if not sent.get("deleted")] == ["It is blue.", "Emptied."]
    )


def test_a_reply_to_a_tasks_post_goes_to_the_task_until_it_is_done(parts):
    fleet, telegram, models = parts
    note = Step(
        "Telling.", tool="mcp__fleetlog__telegram_send", arguments={"agent": "ada", "message": "Halfway there."}
    )
    asking = Step("Asking.", tool="mcp__fleetlog__ask_owner", arguments={"question": "Which colour?"})
    models.on("Order the tiles", note, asking, Step("I wait."))
    models.on("Green, please.", Step("Ordered.\nTASK_DONE T-1"))
    models.on("Thanks for that.", Step("You are welcome."))
    fleet("task", "add", "Order the tiles", "--agent", "ada")
    fleet("heartbeat", "--wait")
    question = telegram.posted("Which colour?")
    assert [each.event.task for each in records(fleet, "telegram.queued")[-2:]] == ["T-1", "T-1"]
    messages = len(records(fleet, "message.received"))

    assert telegram.ask("Green, please.", thread=ADA, reply_to=question)["text"] == "T-1 is told that in its next run."
    assert said(fleet, wait_for(fleet, "task.told", answers=True).text) == "Green, please."
    assert len(records(fleet, "message.received")) == messages
    fleet("heartbeat")
    wait_for(fleet, "task.completed", task="T-1")
    assert telegram.ask("Thanks for that.", thread=ADA, reply_to=question)["text"] == "You are welcome."
