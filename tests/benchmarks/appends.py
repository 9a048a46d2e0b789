"""Durable appends, one a commit, to the end of a history."""

import os
import shutil
from itertools import count
from statistics import mean

from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.log.text_index import BATCH_TEXTS
from tests.benchmarks.bench import in_turns, seconds
from tests.benchmarks.data.corpus import texts
from tests.support.given import message
from tests.support.terminal import Terminal

ROUNDS = 16
APPENDS = 2 * BATCH_TEXTS // ROUNDS


def measure(bench):
    for size in bench.sizes:
        folder = shutil.copytree(bench.history(size), bench.folder / str(size))
        os.sync()
        ours, *others = rates(bench, folder)
        names = ("AgentForge", "eventsourcing", "a DBOS step", "a raw write")
        beside = (f"{name} {rate:,.0f}/s, ratio {ours / rate:.2f}" for name, rate in zip(names, others, strict=True))
        yield f"{size:,} events: {ours:,.0f}/s; {'; '.join(beside)}"


def rates(bench, folder):
    seeds = count(2)

    def said():
        return list(texts(APPENDS, next(seeds)))

    with (
        SqliteEventLog(Terminal(folder).instance.log_file) as log,
        bench.peers.at_work(folder) as peer,
        (folder / "raw").open("ab", buffering=0) as file,
    ):

        def append(lines):
            for text in lines:
                log.append(AppendRequest([message(text)], "operator"))

        def write(lines):
            for text in lines:
                file.write(text.encode())
                os.fdatasync(file.fileno())

        took = in_turns(
            ROUNDS,
            lambda: seconds(append, said()),
            *(lambda name=name: peer(name, said()) for name in ("save_message", "record", "dbos_steps")),
            lambda: seconds(write, said()),
            average=mean,  # a median would leave out the rounds with a checkpoint or a batch for the index
        )
    return [APPENDS / each for each in took]
