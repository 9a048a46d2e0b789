"""Runs a command under bubblewrap, a sandbox that uses the machine's own programs."""

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fleetlog.actors.host.sandbox.mounts import Mount, Mounts, parents_first

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")


@cache
def bubblewrap() -> str | None:
    """Return the path of bwrap, if it is installed and this machine lets it make namespaces."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if found := shutil.which("bwrap"):
            trial = [found, *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
            return None if subprocess.run(trial, capture_output=True, timeout=10).returncode else found
    return None


def bwrap_command(argv: Sequence[str], cwd: Path, mounts: Mounts, *, network: bool) -> list[str]:
    """Return the command line that runs `argv` under bubblewrap.

    With `network` it shares the network namespace that it is started in. The caller must not give the command a
    terminal of the operator's, into which it could type.
    """
    binds = [word for at, mount in parents_first(mounts) for word in (_flag_for(mount), str(mount.source), str(at))]
    devices = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
    share_net = ["--share-net"] if network else []
    return [str(bubblewrap()), *_ISOLATION, *share_net, *devices, *binds, "--chdir", str(cwd), "--", *argv]


def _flag_for(mount: Mount) -> str:
    if mount.is_link:
        return "--symlink"
    return "--bind" if mount.writes else "--ro-bind"
