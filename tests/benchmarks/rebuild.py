"""The `rebuild` command: its time and its peak memory."""

import os
import subprocess
import time


def measure(bench):
    times = []
    for size in bench.sizes:
        with bench.fleet(size) as fleetlog:
            took, peak = time_and_peak(fleetlog, "rebuild")
        times.append(took)
        yield f"{size:,} events: {took:.1f} s, peak memory {peak:.0f} MiB"
    yield f"{bench.sizes[-1] / bench.sizes[0]:.0f} times the events take {times[-1] / times[0]:.1f} times the time"


def time_and_peak(fleetlog, *command):
    """In seconds and MiB."""
    began = time.perf_counter()
    _, status, usage = os.wait4(fleetlog.start(*command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 2**10
