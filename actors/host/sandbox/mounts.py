"""An agent's reach as a table of mounts, which bubblewrap and a container engine both take."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkdtemp

from msgspec import Struct

from fleetlog.actors.host.sandbox.path_policy import PathPolicy


class Mount(Struct, frozen=True):
    source: Path
    writes: bool = False
    is_link: bool = False  # a symbolic link to the source, which only bubblewrap can make


Mounts = dict[Path, Mount]  # by where each is seen


def mounts_of(path_policy: PathPolicy, scratch: Path, *, writes: bool = True) -> Mounts:
    """A reach's mounts, before the git guard. All keep their paths. `scratch` gets the folders that hide others."""
    mounts: Mounts = {}
    for path in sorted(set(path_policy.readable)):
        if path.exists() and not _is_seen(path, mounts, path_policy) and not path_policy.steers(path):
            mounts[path] = Mount(path)
    opened = [folder for folder in path_policy.open if folder.is_dir()]
    mounts |= {folder: Mount(folder, writes) for folder in opened}
    hidden = [
        each
        for each in path_policy.closed
        if each not in mounts and each.exists() and _is_seen(each, mounts, path_policy)
    ]
    mounts |= {
        each: Mount(Path(mkdtemp(dir=scratch)), True) if each.is_dir() else Mount(Path(os.devnull)) for each in hidden
    }
    return pinned(mounts, hidden, path_policy) if writes else mounts


def pinned(mounts: Mounts, paths: Iterable[Path], path_policy: PathPolicy) -> Mounts:
    """Make a mount point of each writable folder above the paths, since one cannot be renamed aside and made anew."""

    def is_writable(folder: Path) -> bool:
        nearest = next((above for above in folder.parents if above in mounts), None)
        return nearest is not None and path_policy.holds(folder) and mounts[nearest] == Mount(nearest, True)

    folders = {folder for each in paths for folder in each.parents if folder not in mounts}
    return mounts | {folder: Mount(folder, True) for folder in folders if is_writable(folder)}


def _is_seen(path: Path, mounts: Mounts, path_policy: PathPolicy) -> bool:
    return next((above in mounts for above in path.parents if above in mounts or above in path_policy.closed), False)


def joined(mounts: Mounts, over: Mounts) -> Mounts:
    """Both tables as one. A link in a folder that `over` shows is there already, and nothing can be mounted on it."""
    links = [at for at in mounts if at.is_symlink() and any(over.get(each) == Mount(each) for each in at.parents)]
    return {at: mount for at, mount in mounts.items() if at not in links} | over


def moved(mounts: Mounts, folder: Path, to: Path) -> Mounts:
    return {to / at.relative_to(folder) if at.is_relative_to(folder) else at: mount for at, mount in mounts.items()}


def in_order(mounts: Mounts) -> list[tuple[Path, Mount]]:
    return sorted(mounts.items(), key=lambda pair: len(pair[0].parts))
