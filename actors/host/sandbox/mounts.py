"""An agent's reach as a table of mounts, which bubblewrap and a container engine both take."""

import os
from pathlib import Path
from tempfile import mkdtemp

from msgspec import Struct

from fleetlog.actors.host.sandbox.git_guard import guarded_under
from fleetlog.actors.host.sandbox.reach import Reach


class Mount(Struct, frozen=True):
    source: Path
    writes: bool = False


Mounts = dict[Path, Mount]  # by where each is seen


def mounts_of(
    reach: Reach, scratch: Path, *, writes: bool = True, known: dict[Path, list[Path]] | None = None
) -> Mounts:
    """Everything keeps its path. `scratch` gets an empty folder for each that is hidden.

    `known` keeps what is guarded under each folder, so that a repository which a run makes stays that run's to change.
    """
    mounts: Mounts = {}
    for path in sorted(set(reach.readable)):
        if path.exists() and not _is_seen(path, mounts, reach) and not reach.steers(path):
            mounts[path] = Mount(path)
    opened = [folder for folder in reach.open if folder.is_dir()]
    mounts |= {folder: Mount(folder, writes) for folder in opened}
    hidden = [each for each in reach.closed if each not in mounts and each.exists() and _is_seen(each, mounts, reach)]
    mounts |= {
        each: Mount(Path(mkdtemp(dir=scratch)), True) if each.is_dir() else Mount(Path(os.devnull)) for each in hidden
    }
    if writes:
        known = {} if known is None else known
        known |= {folder: guarded_under(folder, reach) for folder in opened if folder not in known}
        sealed = [each for folder in opened for each in known[folder] if each.exists()]
        mounts |= {each: Mount(each) for each in sealed}
        # A mount point cannot be renamed aside and made anew, so each folder on the way down becomes one.
        ways = {folder for each in (*sealed, *hidden) for folder in each.parents}
        mounts |= {folder: Mount(folder, True) for folder in ways if reach.holds(folder) and folder not in mounts}
    return mounts


def _is_seen(path: Path, mounts: Mounts, reach: Reach) -> bool:
    return next((above in mounts for above in path.parents if above in mounts or above in reach.closed), False)


def moved(mounts: Mounts, folder: Path, to: Path) -> Mounts:
    return {to / at.relative_to(folder) if at.is_relative_to(folder) else at: mount for at, mount in mounts.items()}


def in_order(mounts: Mounts) -> list[tuple[Path, Mount]]:
    return sorted(mounts.items(), key=lambda pair: len(pair[0].parts))
