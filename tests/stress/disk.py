"""The disk fills under a busy fleet, and is freed. It is a small tmpfs, in a mount namespace of the test's own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.memory.knowledge import FactDraft, write_fact
from fleetlog.events.errors import StorageError
from tests.stress.load import Load, leaving_no_process
from tests.support.live import kill, records
from tests.support.programs import program
from tests.support.terminal import Terminal

_INSIDE = "STRESS_DISK"
# /tmp is on the same disk on most servers, and so is the fleet's folder there.
_MOUNT = """
mount -t tmpfs -o size=96m none "$1" && mkdir -m 700 "$1/runtime" && mount --bind "$1/runtime" "$2" && shift 2 &&
exec "$@"
"""


def test_a_fleet_outlasts_a_full_disk(tmp_path):
    if _INSIDE not in os.environ:
        return in_own_mounts(tmp_path)
    with leaving_no_process(), Terminal(disk := Path(os.environ[_INSIDE])) as fleetlog:
        fleetlog.init()
        load = Load(fleetlog)
        fleetlog("up", "--detach")
        with load.flowing():
            load.goes_on()
            for victims in ((), ("agent/ada", "projector", "heartbeat", "gateway", "log"), ("raylet",)):
                with full(disk, load):
                    assert "disk is full" in fleetlog.refused("send", "ada", "x" * 100_000)
                    assert "free" in " ".join(fleetlog.json("status", exit=None)["problems"])
                    for victim in victims:
                        kill(fleetlog, victim)
                    time.sleep(8)  # for whatever starts again to meet the full disk
                load.goes_on()
            with full(disk, load):
                fleetlog("down")
                assert "space" in fleetlog("up", "--detach", exit=1).stderr.splitlines()[-1]
            fleetlog("up", "--detach")
            load.goes_on()
        assert records(fleetlog, "message.failed", "task.failed") == []
        print(f"\n{load.check()}; {load.refusals} refusals.")
    return None


def in_own_mounts(folder):
    within = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*within, "true"], capture_output=True).returncode:
        pytest.skip("needs the program unshare to be allowed its namespaces")
    runtime = Instance(folder).runtime.parent.with_name("fleetlog-0")
    runtime.mkdir(mode=0o700, exist_ok=True)
    again = [sys.executable, "-m", "pytest", "-n0", "-qs", "--tb=short", "--timeout=900", __file__]
    argv = [*within, "sh", "-c", _MOUNT, "sh", folder, runtime, *again]
    assert subprocess.run(argv, env=os.environ | {_INSIDE: str(folder)}).returncode == 0


@contextmanager
def full(disk, load):
    """To the last page, also when the fleet frees some, and until the log has no room left in its own files."""
    filler = subprocess.Popen(["sh", "-c", "while :; do cat /dev/zero >> filler 2>&-; sleep 0.05; done"], cwd=disk)
    try:
        with load.fleetlog.caller() as caller, suppress(StorageError):
            while True:  # the load itself may be waiting for agents that cannot work
                write_fact(caller, FactDraft(content=os.urandom(1_000).hex()))
        yield
    finally:
        filler.kill()
        filler.wait()
        (disk / "filler").unlink()
