"""Steering, half answers and usage limits, as the HTTP API shows them."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from subprocess import DEVNULL, PIPE
from threading import Event

import pytest

from fleetlog.actors.library import open_fleet
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.chat.sessions import read_session
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import MessageDeferred
from tests.support.clients import http, key
from tests.support.live import closing, records, send
from tests.support.servers.model_server import Step
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("loop_fleet")


@pytest.fixture
def api(fleet):
    with http(fleet, key(fleet)) as client:
        yield client


def latest_message(fleet, after):
    return eventually(lambda: [each.seq for each in records(fleet, "message.received") if each.seq > after])[-1]


def test_a_message_steers_only_if_asked_and_its_reply_is_shown_once(fleet, models, api):
    models.on("Paint the API.", Step("Mixing the paint.", tool="ls", held=(held := Event())))
    models.on("Make it grey.", Step("It is grey now."))
    first = send(fleet, "ada", "Paint the API.", conversation="api")
    eventually(lambda: "Paint the API." in json.dumps(models.requests[-1:]))
    queued = int(fleet("send", "ada", "And afterwards?", "--conversation", "api").stdout)
    with ThreadPoolExecutor() as pool:
        body = {"message": "Make it grey.", "sessionId": "ada@api", "steer": True}
        stream = pool.submit(api.post, "/api/chat", json=body)
        latest_message(fleet, queued)
        waits = [turn["wait"] for turn in api.get("/api/sessions/ada@api").json()["turns"]]
        held.set()
    assert [wait and wait.partition(":")[0] for wait in waits] == [None, "Queued", "Waiting"]
    events = [json.loads(line[6:]) for line in stream.result().text.splitlines() if line.startswith("data: ")]
    assert "".join(each.get("text", "") for each in events) == "It is grey now."
    assert closing(fleet, queued).along_with is None

    host, _, joined = api.get("/api/sessions/ada@api").json()["turns"]
    told = [piece["text"] for piece in host["pieces"] if piece["type"] in ("text", "seen")]
    assert told == ["Mixing the paint.", "Make it grey.", "It is grey now."]
    assert (joined["state"], joined["pieces"]) == ("joined", [])
    [prompted] = [step for step in api.get(f"/api/runs/r{first}").json()["steps"] if step["type"] == "run.prompted"]
    assert prompted["data"].keys() == {"run", "bytes"}


def test_a_chat_that_does_not_steer_says_that_it_is_queued(fleet, models):
    models.on("Paint the fence.", Step("Mixing the paint.", tool="ls", held=(held := Event())), Step("Painted."))
    models.on("Then the gate.", Step("That too."))
    send(fleet, "ada", "Paint the fence.")
    eventually(lambda: "Paint the fence." in json.dumps(models.requests[-1:]))
    with fleet.start("chat", "ada", "Then the gate.", stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True) as chat:
        told = chat.stderr.readline()
        held.set()
        assert (told.partition(".")[0], chat.stdout.read()) == (
            "Queued: ada answers this after its turn",
            "That too.\n",
        )


def test_the_commands_the_api_and_the_library_steer_when_asked_and_all_get_the_turns_answer(fleet, models, api):
    models.on("Paint the shed.", Step("Mixing the paint.", tool="ls", held=(held := Event())))
    models.on("From the library.", Step("All four are in."))
    first = send(fleet, "ada", "Paint the shed.")
    eventually(lambda: "Paint the shed." in json.dumps(models.requests[-1:]))
    with ThreadPoolExecutor() as pool, open_fleet(fleet.root) as library:
        try:
            sent = fleet("send", "ada", "From send.", "--steer")
            chat = pool.submit(fleet, "chat", "ada", "From chat.", "--steer")
            chatted = latest_message(fleet, int(sent.stdout))
            body = {"channel": "ada", "message": "From the API.", "steer": True}
            answer = pool.submit(api.post, "/api/messages", json=body)
            steers = [int(sent.stdout), chatted, latest_message(fleet, chatted)]
            steers.append(library.send("ada", "From the library.", steer=True))
            time.sleep(0.5)  # for the run to have the last before its step ends
        finally:
            held.set()
    assert "sees this at its next step" in sent.stderr
    assert [closing(fleet, seq).along_with for seq in steers] == [first] * 4
    assert (chat.result().stdout.strip(), answer.result().json()["response"]) == ("All four are in.",) * 2
    assert all(f"From {each}." in json.dumps(models.requests[-1]) for each in ("send", "chat", "the API"))


def test_the_half_answer_stays_after_a_stop(fleet, models, api):
    models.on("Halt midway.", Step("First half, second half.", held=Event()))
    with api.stream("POST", "/api/chat", json={"message": "Halt midway.", "sessionId": "ada@half"}) as stream:
        lines = stream.iter_lines()
        next(line for line in lines if "First half" in line)
        api.post("/api/sessions/ada@half/stop", json={})
        assert not any("First half" in line for line in lines)
    [turn] = api.get("/api/sessions/ada@half").json()["turns"]
    assert [piece["text"].strip() for piece in turn["pieces"] if piece["type"] == "text"] == ["First half,"]


def test_a_message_that_a_usage_limit_defers_is_accepted_and_says_when(fleet, models, api):
    models.on("Keep main busy.", Step("Busy, and more.", held=Event()))
    busy = send(fleet, "ada", "Keep main busy.")
    with ThreadPoolExecutor() as pool, fleet.caller() as caller:
        answer = pool.submit(api.post, "/api/messages", json={"channel": "ada", "message": "At the limit."})
        seq = latest_message(fleet, busy)
        deferred = MessageDeferred(agent="ada", message=seq, until=caller.now() + timedelta(hours=1))
        caller.log.append(AppendRequest([deferred], "ada"))
        assert answer.result().status_code == 202
        assert "is answered at" in (wait := answer.result().json()["wait"])
        assert read_session(caller, SessionId("ada", "main"), 1).turns[0].wait == wait
    api.post("/api/sessions/ada@main/stop", json={})
    closing(fleet, seq)
