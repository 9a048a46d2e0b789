"""What every benchmark gets, and how it takes its times."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.benchmarks.data import history
from tests.benchmarks.peers import Peers
from tests.support.terminal import Terminal


@dataclass
class Bench:
    """What one benchmark is given: its folders and the sizes to measure."""

    folder: Path  # this benchmark's own
    kept: Path  # shared by all of them
    sizes: list[int]

    @property
    def peers(self):
        return Peers(self.kept / "peers")

    def history(self, size):
        """The folder in which Fleetlog and each peer have stored the same messages. It is made once."""
        if not (folder := self.kept / str(size)).exists():
            shutil.rmtree(unfinished := self.kept / "unfinished", ignore_errors=True)
            history.make(unfinished, size, self.peers)
            unfinished.rename(folder)
        return folder

    def fleet(self, size):
        """An instance of this benchmark's own, with a copy of that history."""
        fleetlog = Terminal(self.folder / f"fleet-{size}")
        shutil.copytree(Terminal(self.history(size)).root, fleetlog.root)
        return fleetlog


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def in_turns(rounds, *timed, average=median):
    """The average time of each. They take turns, so that all meet the same machine."""
    return [average(times) for times in zip(*([each() for each in timed] for _ in range(rounds)), strict=True)]
