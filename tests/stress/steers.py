"""Steers at random moments, on every runner that takes them, while agents are killed."""

import json
import os
import time
from collections import Counter
from random import Random

from fleetlog.events.log.folds import fold
from fleetlog.events.rules.chat.inbox import Inbox
from tests.support.live import closing, kill, records, send
from tests.support.servers.model_server import Step
from tests.support.session_fleet import RUNNERS, session_fleet

STEERS = int(os.environ.get("STRESS_STEERS", 200))


def test_each_steer_is_closed_once_and_reaches_the_model(tmp_path):
    random = Random(int(os.environ.get("STRESS_SEED", 0)))
    with session_fleet(tmp_path) as (fleet, models):
        models.script = lambda _: [*[Step("Working.", "sleep 0.4")] * 3, Step("Done.")]
        sent, kills = {}, 0
        for number in range(STEERS):
            agent = f"on-{random.choice(RUNNERS)}"
            word = f"steer-{number}-end"
            sent[send(fleet, agent, word, steer=True)] = word
            time.sleep(random.uniform(0, 1.2))
            with fleet.caller() as caller:
                inbox = fold(caller.log, Inbox(agent))
            # A message that is interrupted three times is given up, by design.
            if random.random() < 0.15 and inbox.running and all(turn.crashes < 2 for turn in inbox.running):
                kill(fleet, f"agent/{agent}")
                kills += 1
        for seq in sent:
            closing(fleet, seq)
        closings = [each.event for each in records(fleet, "message.replied", "message.failed")]
        seen = len(records(fleet, "message.seen"))
        notes = len(records(fleet, "run.noted"))
    given = "".join(map(json.dumps, models.requests))
    print(f"\n{STEERS} steers and {kills} kills: {seen} joined a run, and the rest began one. {notes} notes on runs.")
    assert Counter((event.type, event.reply_to) for event in closings) == {("message.replied", seq): 1 for seq in sent}
    assert [word for word in sent.values() if word not in given] == []
    assert kills
    assert seen
