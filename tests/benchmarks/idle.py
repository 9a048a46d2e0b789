"""A fleet of fifty agents with nothing to do, on the default settings, beside a stock Ray with no actor."""

import psutil

from tests.benchmarks.bare_ray import at_rest, measured, stock_ray
from tests.support.live import pid_of
from tests.support.terminal import Terminal

AGENTS = 50


def measure(bench):
    with Terminal(bench.folder) as fleetlog:
        fleetlog.init()
        fleetlog.set("http.port", 0)
        for number in range(AGENTS):
            fleetlog.command_agent(f"agent{number}", "true")
        fleetlog("up", "--detach")
        memory, share = at_rest(psutil.Process(pid_of(fleetlog, "supervisor")))
    stock_memory, stock_share = measured(stock_ray)
    yield f"{memory:.0f} MiB, a stock Ray {stock_memory:.0f} MiB, ratio {memory / stock_memory:.2f}"
    yield f"{share:.1%} of a core, a stock Ray {stock_share:.1%}, ratio {share / stock_share:.2f}"
