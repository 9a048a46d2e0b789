"""Fleetlog beside its peers, in one run: `uv run --group benchmark python -m tests.benchmarks`."""

import os
import platform
import tempfile
from pathlib import Path

from tests.benchmarks import appends, pages, plan, warm_start

print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
for benchmark in (appends, warm_start, pages, plan):
    with tempfile.TemporaryDirectory() as folder:
        print(benchmark.measure(Path(folder)))
