"""Finds the instance that a command means."""

import os
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.instance.folder import Instance


def locate(root: Path | None) -> Instance:
    """Return the instance that is named, else a trusted one around the working directory, else ~/.fleetlog."""
    if named := root or os.environ.get("FLEETLOG_ROOT"):
        return Instance(Path(named))
    here = Path.cwd()
    for folder in (here, *here.parents):
        # A fleet.toml names programs to run, so one that came with a cloned repository is passed over.
        if (instance := Instance(folder)).exists() and _trust_file(instance).exists():
            return instance
    return Instance(Path.home() / ".fleetlog")


def trust(instance: Instance) -> None:
    """Mark an instance as trusted, so that commands run inside its folder find it."""
    marker = _trust_file(instance)
    with suppress(OSError):
        if not marker.exists():
            marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            marker.write_bytes(os.fsencode(instance.root))


def _trust_file(instance: Instance) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "fleetlog/instances" / instance.id
