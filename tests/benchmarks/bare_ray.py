"""Ray by itself."""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from fleetlog.actors.host.processes import adopt_orphans, end_children
from fleetlog.actors.runtime import cluster
from tests.benchmarks.apart import figures_from

CALLS, PAUSE_S, WATCH_S = 2000, 0.05, 30


def measured(function):
    return figures_from(__name__, function.__name__)


def memory_of(processes):
    """In MiB, with each shared page divided among those that share it."""
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def at_rest(process):
    """The memory and the share of a core that it and its descendants take."""

    def cpu():
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    time.sleep(10)
    processes = [process, *process.children(recursive=True)]
    before = cpu()
    time.sleep(WATCH_S)
    share = (cpu() - before) / WATCH_S
    return memory_of(processes), share


def round_trips(folder):
    """Of calls that follow each other, and of calls that each come after a pause, as messages do."""

    class Echo:
        def ping(self):
            pass

    def trip(pause_s):
        time.sleep(pause_s)
        began = time.perf_counter()
        actor.call("ping")
        return time.perf_counter() - began

    cluster.start(folder)
    actor = cluster.ActorHandle(Echo)
    return median(map(trip, [0] * CALLS)), median(map(trip, [PAUSE_S] * 100))


def stock_ray(folder):
    """With no dashboard and no actor, and with nothing changed but what keeps it on loopback."""
    cluster.keep_private(folder)
    import ray

    ray.init(
        address="local",
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        logging_level="ERROR",
        _node_ip_address="127.0.0.1",
        _temp_dir=str(folder),
    )
    return at_rest(psutil.Process())


if __name__ == "__main__":
    adopt_orphans()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        print(*globals()[sys.argv[1]](Path(short)), flush=True)
        end_children(spare=lambda _: False)
    os._exit(0)
