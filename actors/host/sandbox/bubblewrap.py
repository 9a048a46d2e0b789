"""A command under bubblewrap, which runs the machine's own programs."""

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fleetlog.actors.host.sandbox.mounts import Mount, Mounts, in_order

_APART = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")


@cache
def bubblewrap() -> str | None:
    """The program, if this machine lets it make namespaces."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if found := shutil.which("bwrap"):
            trial = [found, *_APART, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
            return None if subprocess.run(trial, capture_output=True, timeout=10).returncode else found
    return None


def walled(argv: Sequence[str], cwd: Path, mounts: Mounts, *, network: bool) -> list[str]:
    """A command under bubblewrap. With `network` it shares the network namespace that it is started in.

    The caller sees to it that the command has no terminal of the operator's, into which it could type.
    """
    binds = [word for at, mount in in_order(mounts) for word in (_how(mount), str(mount.source), str(at))]
    devices = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
    return [str(bubblewrap()), *_APART, *["--share-net"] * network, *devices, *binds, "--chdir", str(cwd), "--", *argv]


def _how(mount: Mount) -> str:
    return "--symlink" if mount.is_link else "--bind" if mount.writes else "--ro-bind"
