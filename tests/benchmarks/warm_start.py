"""From the append of a message to the start of a warm agent's runner, in round trips of a bare Ray actor."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from fleetlog.actors.host.processes import adopt_orphans, end_children
from fleetlog.actors.operations.messages import Letter, send_message
from fleetlog.actors.operations.watch import Watch
from fleetlog.actors.runtime import cluster
from fleetlog.events.log.protocol import string
from tests.support.terminal import Terminal

MESSAGES, CALLS = 100, 2000
PAUSE_S = 0.05


def measure(folder):
    with Terminal(folder) as fleetlog:
        fleetlog("init", "--non-interactive")
        # The runner prints the time at which it began, so its own start-up is counted too.
        fleetlog("agent", "create", "ada", "--command", "date +%s.%N")
        fleetlog("up", "--detach")
        with fleetlog.caller() as caller:
            with_send, delays = zip(*(delay(caller) for _ in range(MESSAGES)), strict=True)
    trip = ray_round_trip()
    p50, p99 = median(delays), quantiles(delays, n=100)[-1]
    return (
        f"warm start: p50 {p50 * 1000:.1f} ms, p99 {p99 * 1000:.1f} ms, Ray round trip {trip * 1000:.2f} ms,"
        f" ratio at p50 {p50 / trip:.1f} ({median(with_send) / trip:.1f} with the sender's own time)"
    )


def ray_round_trip():
    """In a process of its own, since Ray takes over the one that starts it."""
    return float(subprocess.check_output([sys.executable, "-m", __name__]))


def delay(caller):
    time.sleep(PAUSE_S)
    began = time.time()
    seq = send_message(caller, Letter(agent="ada"), f"Hello at {began}")
    appended = time.time()
    time.sleep(PAUSE_S)  # watching costs a share of the cores
    with Watch(caller) as watch:
        *_, closing = watch.turn("ada", seq)
    started = float(string(caller.log, closing.event.text))
    return started - began, started - appended


def round_trip(folder):
    class Echo:
        def ping(self):
            pass

    cluster.start(folder)
    actor, trips = cluster.Actor(Echo), []
    for _ in range(CALLS):
        began = time.perf_counter()
        actor.call("ping")
        trips.append(time.perf_counter() - began)
    return median(trips)


if __name__ == "__main__":
    adopt_orphans()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        print(round_trip(Path(short)), flush=True)
        end_children(spare=lambda _: False)
