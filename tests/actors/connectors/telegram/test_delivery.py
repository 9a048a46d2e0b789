"""Nothing is lost when Telegram, or the fleet, fails."""

import os
import time
from collections import Counter
from random import Random

import pytest

from fleetlog.actors.connectors.telegram.splitting import REPEAT_MARK
from tests.support.live import fleet_processes, kill, records, wait_for
from tests.support.servers.bot_api import GROUP, TOKEN, HangUp, Refusal, flood
from tests.support.terminal import eventually

ECHO = ("tail", "-n", "1")


@pytest.fixture
def fleet(fleetlog, telegram):
    telegram.tokens = {TOKEN}
    fleetlog.command_agent("ada", *ECHO, thread_id=11)
    telegram.connect(fleetlog)
    return fleetlog


def problems(fleet):
    return " ".join(fleet.json("status")["problems"])


def failing(method, error):
    def fail(called, params):
        if called == method:
            raise error

    return fail


def never(method, params):
    pass


def test_an_update_that_comes_twice_and_a_kill_before_the_send_make_one_run_and_one_reply(fleet, telegram):
    telegram.before = failing("sendMessage", Refusal(500, "Internal Server Error"))
    telegram.deliver(message=(asked := telegram.write("Once", 11)))
    fleet("up", "--detach")
    wait_for(fleet, "message.replied")
    kill(fleet, "supervisor")
    eventually(lambda: not fleet_processes(fleet))  # or the kill could fall between a send and its record
    telegram.deliver(message=asked)
    telegram.before = never
    fleet("up", "--detach")
    telegram.ask("Twice", 11)
    assert [sent["text"].removesuffix(REPEAT_MARK) for sent in telegram.sent] == ["Once", "Twice"]
    assert len(records(fleet, "run.started")) == 2


@pytest.mark.long
def test_trouble_shows_in_status_and_ends_unaided(fleet, telegram):
    fleet("up", "--detach")
    telegram.group_rate = (3, 2)
    asked = [telegram.write(f"Number {number}", 11) for number in range(8)]
    telegram.answers(asked[-1])
    assert ([sent["text"] for sent in telegram.sent], telegram.early) == ([each["text"] for each in asked], 0)
    telegram.group_rate = None

    for error, words in [
        (Refusal(409, "Conflict: terminated by other getUpdates request"), "Another program polls"),
        (Refusal(401, "Unauthorized"), "FLEETLOG_TELEGRAM_TOKEN"),
        (HangUp(), "no answer"),
    ]:
        telegram.before = failing("getUpdates", error)
        telegram.ask("Ends the poll that is open", 11)
        eventually(lambda words=words: words in problems(fleet))
        telegram.before = never
        eventually(lambda: fleet.json("status")["healthy"])

    telegram.before = failing("sendMessage", Refusal(403, "Forbidden: bot was kicked from the supergroup chat"))
    kept = telegram.write("Kept", 11)
    eventually(lambda: "kicked" in problems(fleet))
    telegram.before = never
    telegram.topics.remove(11)
    assert [
        (answer["text"], answer["thread"])
        for answer in eventually(lambda: telegram.sent[-1]["text"] == "Kept" and telegram.sent[-1:])
    ] == [(kept["text"], None)]
    assert problems(fleet) == ""
    assert TOKEN not in fleet.instance.output_file.read_text()


@pytest.mark.long
def test_a_poll_that_hangs_is_given_up(fleet, telegram):
    fleet("up", "--detach")
    telegram.ask("Before", 11)
    telegram.before = lambda method, params: method == "getUpdates" and time.sleep(120)
    telegram.write("Ends the poll that is open", 11)
    eventually(lambda: "ReadTimeout" in problems(fleet))
    telegram.before = never
    assert telegram.ask("After", 11)["text"] == "After"


def test_a_group_that_becomes_a_supergroup_is_followed(fleet, telegram):
    telegram.chats[-5] = {"id": -5, "type": "group"}
    fleet("config", "set", "telegram", f'{{api_url = "{telegram.url}", group_chat_id = -5, allowed_chat_ids = [-5]}}')
    telegram.write("Asked in the old group", chat=-5)
    telegram.moved[-5] = GROUP
    fleet("up", "--detach")
    assert telegram.posted("Asked in the old group")["chat"]["id"] == GROUP
    assert fleet.json("config", "get", "telegram.allowed_chat_ids") == [GROUP]
    assert telegram.ask("Asked in the new one", 11)["thread"] == 11


@pytest.mark.trial
def test_many_messages_through_kills_and_failing_calls(fleetlog, telegram):
    batch = int(os.environ.get("STRESS_POSTS", 1000)) // 10
    random, threads, cut_off, kills = Random(4), range(11, 16), Counter(), 0
    telegram.tokens = {TOKEN}
    for thread in threads:
        fleetlog.command_agent(f"agent{thread}", *ECHO, thread_id=thread)
    telegram.connect(fleetlog)

    def before(method, params):
        if random.random() < 0.07:
            raise flood(1) if random.random() < 0.1 else Refusal(502, "Bad Gateway")

    def after(method, params):
        if random.random() < 0.03:
            cut_off[params.get("text", "").removesuffix(REPEAT_MARK)] += 1
            raise HangUp

    def delivered():
        return [sent for sent in telegram.sent if sent["reply_to"]]

    telegram.before, telegram.after = before, after
    fleetlog("up", "--detach")
    asked = []
    for victim in random.sample(["telegram"] * 7 + ["supervisor"] * 3, 10):
        asked += [telegram.write(f"Message {len(asked) + number}", random.choice(threads)) for number in range(batch)]
        moment = len(asked) - random.randrange(batch // 5, batch)
        eventually(lambda moment=moment: len(delivered()) >= moment, 180)
        kill(fleetlog, victim)
        kills += 1
        if victim == "supervisor":
            fleetlog("up", "--detach")
    eventually(lambda: len({sent["reply_to"] for sent in delivered()}) == len(asked), 180)
    fleetlog("down")

    repeats = 0
    for thread in threads:
        texts = [sent["text"] for sent in delivered() if sent["thread"] == thread]
        firsts = []
        for text in texts:
            if firsts[-1:] == [text.removesuffix(REPEAT_MARK)]:
                assert text.endswith(REPEAT_MARK)
                repeats += not cut_off[firsts[-1]]
            else:
                firsts.append(text.removesuffix(REPEAT_MARK))
        assert firsts == [message["text"] for message in asked if message["message_thread_id"] == thread]
    assert repeats <= kills, "a repeat follows a send that the server, or a kill, cut off"
    received = [record.seq for record in records(fleetlog, "message.received")]
    assert sorted(r.event.reply_to for r in records(fleetlog, "message.replied", "message.failed")) == received
    assert len(received) == sum(r.event.outcome == "ok" for r in records(fleetlog, "run.finished")) == len(asked)
    assert fleet_processes(fleetlog) == []
    fleetlog("audit", "verify")
