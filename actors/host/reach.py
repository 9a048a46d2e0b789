"""Which files lie within an agent's reach."""

import os
from pathlib import Path

from msgspec import Struct

from fleetlog.events.errors import Refused


def located(base: Path, typed: str) -> Path:
    """Where a path really leads, through every link."""
    if "\0" in typed:
        raise Refused("A path cannot hold a NUL. Remove it.")
    return Path(os.path.realpath(base / os.path.expanduser(typed)))  # noqa: PTH111 - it leaves an unknown ~user alone


class Reach(Struct, frozen=True):
    """All paths are real ones. Of those above a file, the nearest decides."""

    open: tuple[Path, ...]
    closed: tuple[Path, ...] = ()

    def holds(self, path: Path) -> bool:
        nearest = next((each for each in (path, *path.parents) if each in self.open or each in self.closed), None)
        return nearest in self.open
