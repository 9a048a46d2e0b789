"""A fleet of fifty agents with nothing to do, on the default settings, beside a stock Ray with no actor."""

import time

import psutil

from tests.benchmarks.bare_ray import measured, memory_of, stock_memory
from tests.support.live import pid_of
from tests.support.terminal import Terminal

AGENTS, WATCH_S = 50, 30


def measure(bench):
    with Terminal(bench.folder) as fleetlog:
        fleetlog.init()
        fleetlog.set("http.port", 0)
        for number in range(AGENTS):
            fleetlog.command_agent(f"agent{number}", "true")
        fleetlog("up", "--detach")
        time.sleep(10)
        processes = [(supervisor := psutil.Process(pid_of(fleetlog, "supervisor"))), *supervisor.children(True)]
        before = cpu_of(processes)
        time.sleep(WATCH_S)
        share, memory = (cpu_of(processes) - before) / WATCH_S, memory_of(processes)
    stock = measured(stock_memory)
    yield f"{memory:.0f} MiB, a stock Ray {stock:.0f} MiB, ratio {memory / stock:.2f}; {share:.1%} of a core"


def cpu_of(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)
