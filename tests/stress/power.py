"""The power fails under a busy fleet: every process ends at once, and the disk keeps only what was synced."""

import os
import shutil
import time
from contextlib import suppress
from random import Random

import psutil

from fleetlog.actors.host.processes import is_alive
from fleetlog.actors.instance.process_registry import read_registry
from tests.stress import power_supply as vfs
from tests.stress.damage import disposable_files, harm
from tests.stress.load import Load
from tests.support.live import fleet_processes
from tests.support.terminal import Terminal, eventually


def test_power_cuts_under_load_lose_nothing(tmp_path):
    random, cuts = Random(int(os.environ.get("STRESS_SEED", 0))), int(os.environ.get("STRESS_CUTS", 20))
    (site := tmp_path / "site").mkdir()
    shutil.copy(vfs.__file__, site / "sitecustomize.py")
    with vfs.power_supply(tmp_path / "synced") as supply, Terminal(tmp_path) as fleetlog:
        fleetlog.env |= {"PYTHONPATH": str(site), vfs.SYNCED: str(supply.synced)}
        fleetlog.init()
        load, data, torn = Load(fleetlog), fleetlog.instance.data, 0
        for _ in range(cuts):
            fleetlog("up", "--detach")
            supervisor = psutil.Process(read_registry(fleetlog.instance).supervisor)
            with load.flowing():
                load.goes_on(120)
                time.sleep(random.random())
                (supply.synced / "off").touch()
                time.sleep(0.3)  # for an append to be written, and find its sync failing
                supply.cut(data)
                eventually(lambda supervisor=supervisor: not kill_all([supervisor, *fleet_processes(fleetlog)]))
            torn += bool(supply.restore(data, random, landing=random.choice((0, 0.5, 0.9))))
            for file in disposable_files(fleetlog.instance):  # which are written past that layer
                if random.random() < 0.5:
                    harm(file, random)
            checks = fleetlog.json("doctor", exit=None)["checks"]
            assert [each for each in checks if each["check"] in ("chain", "views") and not each["ok"]] == []
        fleetlog("up", "--detach")
        print(f"\n{cuts} cuts, of which {torn} dropped writes.\n{load.check(syncs_failed=True)}.")


def kill_all(processes):
    alive = list(filter(is_alive, processes))
    for process in alive:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return alive
