"""Twelve independent tasks that mostly wait, on three slots, beside the time that the waiting alone would take."""

import time

from tests.support.repository import Repository
from tests.support.terminal import Terminal

TASKS, SLOTS, WAIT_S = 12, 3, 5


def measure(folder):
    with Terminal(folder) as fleetlog:
        fleetlog.init()
        work = f"sleep {WAIT_S}; echo done > $FLEETLOG_TASK.txt; echo TASK_DONE"
        fleetlog.command_agent("ada", "sh", "-c", work, sandbox="bwrap")
        fleetlog.set("http.port", 0)
        ratios = []
        for name in ("down", "up"):
            shop = Repository(fleetlog, folder / name)
            shop.plan("".join(f"- Task {number}\n" for number in range(TASKS)))
            if name == "up":
                fleetlog("up", "--detach")
            began = time.perf_counter()
            shop("run")
            ratios.append((took := time.perf_counter() - began, took / (TASKS / SLOTS * WAIT_S), name))
            assert len(list(shop.folder.glob("T-*.txt"))) == TASKS
    return "\n".join(
        f"plan, fleet {name}: {took:.1f} s, ratio to the ideal {ratio:.2f}" for took, ratio, name in ratios
    )
