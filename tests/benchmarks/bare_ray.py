"""Ray by itself, in a process of its own, since it takes over the one that starts it."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from fleetlog.actors.host.processes import adopt_orphans, end_children
from fleetlog.actors.runtime import cluster

CALLS = 2000


def measured(function):
    return float(subprocess.check_output([sys.executable, "-m", function.__module__, function.__name__]))


def memory_of(processes):
    """In MiB, with each shared page divided among those that share it."""
    return sum(process.memory_full_info().pss for process in processes) / 2**20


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


def stock_memory(folder):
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
    time.sleep(10)
    return memory_of([(own := psutil.Process()), *own.children(recursive=True)])


if __name__ == "__main__":
    adopt_orphans()
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        print(globals()[sys.argv[1]](Path(short)), flush=True)
        end_children(spare=lambda _: False)
    os._exit(0)
