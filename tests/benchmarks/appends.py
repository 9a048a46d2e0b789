"""Durable appends, one a commit, beside the SQLite recorder of the `eventsourcing` package."""

import time
from statistics import median
from uuid import uuid4

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

from fleetlog.events.log.file import LogFile
from fleetlog.events.log.protocol import Append
from tests.support.given import message

ROUNDS, APPENDS = 15, 1000


def text(number):
    return f"Message {number}: " + "please look at the failing build. " * 6


def measure(folder):
    log = LogFile(folder / "log.db")
    recorder, stream = SQLiteApplicationRecorder(SQLiteDatastore(str(folder / "peer.db"))), uuid4()
    recorder.create_table()

    def ours(number):
        log.append(Append([message(text(number))], "operator"))

    def theirs(number):
        recorder.insert_events([StoredEvent(stream, number, "message.received", text(number).encode())])

    rates = {ours: [], theirs: []}
    for round_ in range(ROUNDS):  # in turns, so that both meet the same disk
        for append, measured in rates.items():
            began = time.perf_counter()
            for number in range(round_ * APPENDS, (round_ + 1) * APPENDS):
                append(number)
            measured.append(APPENDS / (time.perf_counter() - began))
    ratio = median(mine / peer for mine, peer in zip(*rates.values(), strict=True))
    return f"appends: {median(rates[ours]):,.0f}/s, eventsourcing {median(rates[theirs]):,.0f}/s, ratio {ratio:.2f}"
