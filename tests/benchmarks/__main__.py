"""Fleetlog beside its peers, in one run: `uv run --group benchmark python -m tests.benchmarks`."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import appends, migration, pages, plan, warm_start

print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
for benchmark in (appends, warm_start, pages, plan, migration):
    if sys.argv[1:] and benchmark.__name__.rpartition(".")[2] not in sys.argv:
        continue
    with tempfile.TemporaryDirectory() as folder:
        print(benchmark.measure(Path(folder)), flush=True)
