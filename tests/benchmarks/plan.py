"""Twelve independent tasks that mostly wait, on three slots, beside the time that the waiting alone would take."""

import time

from tests.support.repository import Repository
from tests.support.terminal import Terminal

TASKS, SLOTS, WAIT_S = 12, 3, 5


def measure(bench):
    with Terminal(bench.folder) as fleetlog:
        fleetlog.init()
        work = f"sleep {WAIT_S}; echo done > $FLEETLOG_TASK.txt; echo TASK_DONE"
        fleetlog.command_agent("ada", "sh", "-c", work, sandbox="bwrap")
        fleetlog.set("http.port", 0)
        for name in ("down", "up"):
            shop = Repository(fleetlog, bench.folder / name)
            shop.plan("".join(f"- Task {number}\n" for number in range(TASKS)))
            if name == "up":
                fleetlog("up", "--detach")
            began = time.perf_counter()
            shop("run")
            took = time.perf_counter() - began
            assert len(list(shop.folder.glob("T-*.txt"))) == TASKS
            yield f"fleet {name}: {took:.1f} s, ratio to the ideal {took / (TASKS / SLOTS * WAIT_S):.2f}"
