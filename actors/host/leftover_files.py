"""The private files that a run removes as it ends, listed so that they go even if its process is killed."""

import os
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.worktrees.leftovers import delete_folder


def note_leftovers(listing: Path | None, *paths: Path) -> None:
    """Add real paths to a run's list."""
    if listing:
        with listing.open("ab") as file:
            file.writelines(bytes(path) + b"\0" for path in paths)


def remove_leftovers(listing: Path) -> None:
    """Remove what a run's list names, and the list."""
    with suppress(FileNotFoundError):
        for path in filter(None, listing.read_bytes().split(b"\0")):
            remove_path(Path(os.fsdecode(path)))
        listing.unlink()


def remove_path(path: Path) -> None:
    """Remove a file or a folder, unless a link has been put on the way to it."""
    with suppress(OSError):
        if path.parent.resolve() != path.parent:
            return
        if path.is_dir() and not path.is_symlink():
            delete_folder(path)
        else:
            path.unlink()
