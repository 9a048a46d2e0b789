"""Any process of a busy fleet is killed at any moment, also while the fleet recovers from the last kill."""

import os
import time
from collections import Counter
from contextlib import suppress
from random import Random

import psutil

from fleetlog.actors.host.processes import is_alive
from fleetlog.actors.instance.process_registry import read_registry
from tests.stress.load import Load, leaving_no_process
from tests.support.live import fleet_processes
from tests.support.terminal import eventually

# A kill of one of the last five takes all of Ray with it, so the others get more turns.
VICTIMS = {"agent": 4, "runner": 3, "log": 4, "projector": 2, "heartbeat": 2, "gateway": 2}
VICTIMS |= dict.fromkeys(("forks", "raylet", "gcs", "head", "supervisor"), 1)
_BETWEEN_CHECKS = 10


def candidates(fleetlog, supervisor, kind):
    """The head and its first children are found by their commands, so that a kill can meet them as they start."""
    if kind == "supervisor":
        return [supervisor]
    registry = read_registry(fleetlog.instance)
    pids = {pid for name, pid in (registry.pids if registry else {}).items() if name.partition("/")[0] == kind}
    word = {"head": "supervisor.head", "gcs": "/gcs_server", "raylet": "/raylet/raylet"}.get(kind)
    found = []
    for process in fleet_processes(fleetlog):
        with suppress(psutil.Error):
            is_runner = kind == "runner" and process.name() == "sh" and "FLEETLOG_RUN" in process.environ()
            if process.pid in pids or is_runner or (word and any(a.endswith(word) for a in process.cmdline()[:4])):
                found.append(process)
    return found


def test_random_kills_under_load_lose_nothing(fleetlog):
    seed, kills = int(os.environ.get("STRESS_SEED", 0)), int(os.environ.get("STRESS_KILLS", 200))
    random, load, killed, slowest = Random(seed), Load(fleetlog), Counter(), 0
    with leaving_no_process(), fleetlog.instance.output_file.open("ab") as lines:
        supervisor, is_new = fleetlog.start("up", stderr=lines), True

        def victims(kind):
            nonlocal supervisor, is_new
            if not is_alive(supervisor):
                # By itself it ends only where its Ray has never yet started. A service manager then starts another.
                assert is_new or supervisor.wait() == -9
                supervisor, is_new = fleetlog.start("up", stderr=lines), True
            return candidates(fleetlog, supervisor, kind)

        with load.flowing():
            for number in range(1, kills + 1):
                [kind], which = random.choices(list(VICTIMS), list(VICTIMS.values())), random.random()
                time.sleep(random.choice((0.05, 0.5, 2)) * random.random())
                while killed.total() < number:
                    found = eventually(lambda kind=kind: victims(kind))
                    with suppress(psutil.NoSuchProcess):
                        (victim := found[int(which * len(found))]).kill()
                        killed[kind] += 1
                eventually(lambda victim=victim: not is_alive(victim))
                if number % _BETWEEN_CHECKS == 0 or number == kills:
                    began = time.monotonic()
                    eventually(lambda: victims("gateway"))
                    load.goes_on()
                    slowest, is_new = max(slowest, time.monotonic() - began), False
        work = load.check()
    print(f"\nSeed {seed}, {kills} kills: {dict(killed.most_common())}.\n{work}.\nSlowest recovery: {slowest:.0f} s.")
