"""A million messages from AgentForge: the time and the peak memory of the command, with its search index."""

import os
import random
import subprocess
import sys
import time
from datetime import datetime, timedelta
from itertools import accumulate

from tests.imports.sources import GROUP, Forge
from tests.support.terminal import Terminal

MESSAGES, WORDS, VOCABULARY = 1_000_000, 30, 50_000


def history():
    chance, start = random.Random(1), datetime.fromisoformat("2024-01-01")
    words = [f"word{number}" for number in range(VOCABULARY)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    for number in range(MESSAGES):
        text = f"marker{number} {' '.join(chance.choices(words, cum_weights=weights, k=WORDS))}"
        session = (f"tg-{GROUP}-t11", f"tg-{GROUP}-t12", "tg-7")[number // 2 % 3]
        yield session, str(start + timedelta(minutes=number)), ("user", "assistant")[number % 2], text, None


def measure(folder):
    forge = Forge(folder / "forge")
    forge.say_all(history())
    lines = []
    with Terminal(folder) as fleetlog:
        for name in ("first run", "second run"):
            began = time.perf_counter()
            child = fleetlog.start("migrate", "agentforge", forge.root, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            took, peak = time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            assert status == 0
            assert peak < 1024, f"{peak:.0f} MiB"
            lines.append(f"migration of {MESSAGES:,} messages, {name}: {took:.0f} s, peak memory {peak:.0f} MiB")
        stats = fleetlog.json("memory", "stats")
        assert stats["messages"] == MESSAGES
        began = time.perf_counter()
        assert len(fleetlog.json("memory", "search", "marker600000")) == 1
        lines.append(f"then a search: {time.perf_counter() - began:.1f} s, log {stats['log_bytes'] / 2**20:.0f} MiB")
    return "\n".join(lines)
