"""From the append of a message to the start of a warm agent's runner, in round trips of a bare Ray actor."""

import time
from statistics import median, quantiles

from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.events.log.protocol import read_string
from tests.benchmarks.bare_ray import PAUSE_S, measured, round_trips
from tests.support.live import records, send
from tests.support.terminal import eventually

MESSAGES, BUSY = 200, 20
# As a model's answer does, it mostly waits, and says a few words each half second.
STREAMING = ("sh", "-c", "while sleep 0.5; do echo A few more words; done")


def measure(bench):
    for size in bench.sizes:
        with bench.fleet(size) as fleetlog:
            fleetlog.set("fleet.drain", "1s")
            fleetlog("memory", "stats", timeout=3600)  # waits for the views
            fleetlog("up", "--detach")
            alone = delays(fleetlog)
            keep_busy(fleetlog)
            among = delays(fleetlog)
        trip, after_a_pause = measured(round_trips)
        yield f"a Ray round trip {trip * 1000:.2f} ms, and after a pause {after_a_pause * 1000:.2f} ms"
        for name, found in (("alone", alone), (f"{BUSY} agents busy", among)):
            p50, p99 = median(found), quantiles(found, n=100)[-1]
            yield (
                f"{size:,} events, {name}: p50 {p50 * 1000:.1f} ms, p99 {p99 * 1000:.1f} ms,"
                f" ratios {p50 / trip:.1f} and {p99 / trip:.1f}"
            )


def keep_busy(fleetlog):
    before = len(records(fleetlog, "run.started"))
    for number in range(BUSY):
        fleetlog.command_agent(f"busy{number}", *STREAMING)
        send(fleetlog, f"busy{number}", "Go on.")
    eventually(lambda: len(records(fleetlog, "run.started")) == before + BUSY)
    time.sleep(2)


def delays(fleetlog):
    found = []
    with fleetlog.caller() as caller:
        for number in range(MESSAGES):
            time.sleep(PAUSE_S)
            seq, appended = send_message(caller, SendOptions(agent="ada"), f"Hello {number}"), time.time()
            time.sleep(PAUSE_S)  # watching costs a share of the cores
            found.append(started_at(caller, seq) - appended)
    return found


def started_at(caller, seq):
    with EventLogWatcher(caller) as watch:
        *_, closing = watch.turn("ada", seq)
    return float(read_string(caller.log, closing.event.text))
