"""Noticing that an instance's folder was moved or copied, so that its work follows it."""

import os
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.instance.atomic import replace_file
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.events.errors import Refused
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.workflows import InstanceMoved


def follow_move(instance: Instance, log: SqliteEventLog) -> None:
    """If the instance was last opened in another folder, record that, and point its worktrees at this one."""
    marker = instance.last_root_file
    # On a full disk, or in a copy that cannot be written, this is left for a later command.
    with suppress(Refused, OSError):
        earlier = Path(os.fsdecode(marker.read_bytes())) if marker.exists() else None
        if earlier == instance.root:
            return
        if earlier and earlier.is_absolute():
            # Every command comes through here, and few find a move, so what a move needs is imported late.
            from fleetlog.events.rules.tasks.board import Board

            key = f"moved/{instance.id}/{marker.stat().st_mtime_ns}"
            for pointer in (instance.root / "work").glob("_*/*/.git"):
                _repoint(pointer, earlier, instance.root)
            board = fold(log, Board())
            if board.tasks or board.changes.open or board.changes.leaving or board.workflows.projects:
                moved = InstanceMoved(earlier=_storable(earlier), root=_storable(instance.root))
                log.append(AppendRequest([moved], OPERATOR, key=key))
        replace_file(marker, os.fsencode(instance.root))


def _repoint(pointer: Path, earlier: Path, root: Path) -> None:
    """Link a worktree to its repository again, where that is inside the instance too.

    An agent can write the pointer, so it is believed only if git's own record names this worktree in return.
    """
    from fleetlog.actors.host.sandbox.git_view.layout import read_pointer

    if pointer.is_symlink() or not (named := read_pointer(pointer)) or not named.is_relative_to(earlier):
        return
    entry = root / named.relative_to(earlier)
    back = entry / "gitdir"
    if back.resolve() == back and read_pointer(back) in (earlier / pointer.relative_to(root), pointer):
        back.write_bytes(bytes(pointer) + b"\n")
        pointer.write_bytes(b"gitdir: %s\n" % bytes(entry))


def _storable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()
