"""Runs one seed."""

from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from structlog.testing import capture_logs

from fleetlog.events.log.protocol import EventFilter, scan
from tests.simulation.greedy_world import GreedyWorld
from tests.simulation.invariants import INVARIANTS, OF_CHANGES
from tests.simulation.review_world import ReviewWorld
from tests.simulation.spend_invariants import OF_SPEND
from tests.simulation.world import World

OWN_INVARIANTS = {ReviewWorld: OF_CHANGES, GreedyWorld: OF_SPEND}
_OPTIONS = {World: "", ReviewWorld: " --review", GreedyWorld: " --greedy"}
_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


class SeedFailed(AssertionError):
    """A seed broke an invariant."""

    def __init__(self, seed, kind, what, error):
        again = f"python -m tests.simulation 1 {seed}{_OPTIONS[kind]}"
        super().__init__(f"Seed {seed} breaks {what}: {error!r}. `{again}` runs it again.")
        self.what = what


@contextmanager
def lived(seed, kind=World):
    """A world that has been through its storm and its calm."""
    with (
        TemporaryDirectory(dir=_MEMORY) as folder,
        capture_logs(),
        patch("fleetlog.actors.agent.agent.end_marked"),  # no run here has a process
        patch("fleetlog.actors.agent.agent.find_marked"),
        patch("fleetlog.actors.operations.changes.review._PATIENCE_S", 0),  # the holder is on this thread
        patch("fleetlog.events.log.folds.SNAPSHOT_EVERY", 25),
        closing(kind(Path(folder), seed)) as world,
    ):
        world.storm()
        world.calm()
        yield world


def check(seed, kind=World):
    """Returns a count of its faults and its events."""
    what = "the run itself"
    try:
        with lived(seed, kind) as world:
            records = list(scan(world.log, EventFilter()))
            for invariant in (*(() if kind is GreedyWorld else INVARIANTS), *OWN_INVARIANTS.get(kind, ())):
                what = invariant.__name__
                invariant(world, records)
            world.faults.seen.update(record.event.type for record in records)
            return world.faults.seen
    except Exception as error:
        raise SeedFailed(seed, kind, what, error) from error
