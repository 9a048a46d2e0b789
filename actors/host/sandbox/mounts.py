"""An agent's path policy as a table of mounts, which bubblewrap and a container engine both take."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkdtemp

from msgspec import Struct

from fleetlog.actors.host.sandbox.path_policy import PathPolicy


class Mount(Struct, frozen=True):
    """A path of the host's that a sandbox sees, read-only unless `writes`."""

    source: Path
    writes: bool = False
    is_link: bool = False  # a symbolic link to the source, which only bubblewrap can make


Mounts = dict[Path, Mount]  # by the path inside the sandbox


def mounts_of(path_policy: PathPolicy, scratch: Path, *, writes: bool = True) -> Mounts:
    """Return a path policy's mounts, before the git guard.

    Each keeps its path. The empty folders that hide closed ones are made in `scratch`.
    """
    mounts: Mounts = {}
    for path in sorted(set(path_policy.readable)):
        if path.exists() and not _is_seen(path, mounts, path_policy) and not path_policy.can_redirect(path):
            mounts[path] = Mount(path)
    open_folders = [folder for folder in path_policy.open if folder.is_dir()]
    mounts |= {folder: Mount(folder, writes) for folder in open_folders}
    hidden = [
        each
        for each in path_policy.closed
        if each not in mounts and each.exists() and _is_seen(each, mounts, path_policy)
    ]
    mounts |= {
        each: Mount(Path(mkdtemp(dir=scratch)), True) if each.is_dir() else Mount(Path(os.devnull)) for each in hidden
    }
    return pin_parents(mounts, hidden, path_policy) if writes else mounts


def pin_parents(mounts: Mounts, paths: Iterable[Path], path_policy: PathPolicy) -> Mounts:
    """Make a mount point of each writable folder above the paths, since one cannot be renamed aside and made anew."""

    def is_writable(folder: Path) -> bool:
        nearest = next((above for above in folder.parents if above in mounts), None)
        return nearest is not None and path_policy.can_write(folder) and mounts[nearest] == Mount(nearest, True)

    folders = {folder for each in paths for folder in each.parents if folder not in mounts}
    return mounts | {folder: Mount(folder, True) for folder in folders if is_writable(folder)}


def _is_seen(path: Path, mounts: Mounts, path_policy: PathPolicy) -> bool:
    """Whether a mount above the path already shows it, with no closed folder in between."""
    return next((above in mounts for above in path.parents if above in mounts or above in path_policy.closed), False)


def merge_mounts(mounts: Mounts, over: Mounts) -> Mounts:
    """Merge two tables of mounts, where `over` wins.

    A link in a folder that `over` shows is dropped: it is there already, and nothing can be mounted on it.
    """
    links = [at for at in mounts if at.is_symlink() and any(over.get(each) == Mount(each) for each in at.parents)]
    return {at: mount for at, mount in mounts.items() if at not in links} | over


def relocate_mounts(mounts: Mounts, folder: Path, to: Path) -> Mounts:
    """Return the mounts, with those under `folder` seen under `to` instead."""
    return {to / at.relative_to(folder) if at.is_relative_to(folder) else at: mount for at, mount in mounts.items()}


def parents_first(mounts: Mounts) -> list[tuple[Path, Mount]]:
    """Return the mounts in the order in which to make them: parents first."""
    return sorted(mounts.items(), key=lambda pair: len(pair[0].parts))
