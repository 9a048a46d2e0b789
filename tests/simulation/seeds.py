"""Runs one seed."""

from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from structlog.testing import capture_logs

from fleetlog.events.log.protocol import EventFilter, scan
from tests.simulation.invariants import INVARIANTS
from tests.simulation.world import World

_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


class SeedFailed(AssertionError):
    """A seed broke an invariant."""

    def __init__(self, seed, what, error):
        super().__init__(f"Seed {seed} breaks {what}: {error!r}. `python -m tests.simulation 1 {seed}` runs it again.")
        self.what = what


@contextmanager
def lived(seed):
    """A world that has been through its storm and its calm."""
    with (
        TemporaryDirectory(dir=_MEMORY) as folder,
        capture_logs(),
        patch("fleetlog.actors.agent.agent.end_marked"),  # no run here has a process
        patch("fleetlog.events.log.folds.SNAPSHOT_EVERY", 25),
        closing(World(Path(folder), seed)) as world,
    ):
        world.storm()
        world.calm()
        yield world


def check(seed):
    """Returns a count of its faults and its events."""
    what = "the run itself"
    try:
        with lived(seed) as world:
            records = list(scan(world.log, EventFilter()))
            for invariant in INVARIANTS:
                what = invariant.__name__
                invariant(world, records)
            world.faults.seen.update(record.event.type for record in records)
            return world.faults.seen
    except Exception as error:
        raise SeedFailed(seed, what, error) from error
