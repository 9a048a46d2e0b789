"""A command under bubblewrap, which runs the machine's own programs."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from fleetlog.actors.host.sandbox.mounts import Mounts, in_order
from fleetlog.actors.host.sandbox.reach import Reach

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix")))
# What a program needs from beside its folder, as under pyenv, nvm or in a venv.
_BESIDE_PROGRAMS = ("lib", "libexec", "versions", "pyvenv.cfg")
_APART = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
_MOST_LINKS = 10


@cache
def bubblewrap() -> str | None:
    """The program, if this machine lets it make namespaces."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if found := shutil.which("bwrap"):
            trial = [found, *_APART, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
            return None if subprocess.run(trial, capture_output=True, timeout=10).returncode else found
    return None


def walled(argv: Sequence[str], cwd: Path, mounts: Mounts, *, network: bool) -> list[str]:
    """The caller sees to it that the command has no terminal of the operator's, into which it could type."""
    binds = [word for at, mount in in_order(mounts) for word in (_how(mount.writes), str(mount.source), str(at))]
    devices = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
    return [str(bubblewrap()), *_APART, *["--share-net"] * network, *devices, *binds, "--chdir", str(cwd), "--", *argv]


def _how(writes: bool) -> str:
    return "--bind" if writes else "--ro-bind"


def programs(path: str, command: str, reach: Reach) -> list[Path]:
    """What has to be readable for the system's programs, those of the PATH and one command to run."""
    found = [*SYSTEM, Path("/etc/resolv.conf").resolve()]
    for folder in filter(Path.is_absolute, map(Path, path.split(os.pathsep))):
        found += _installed_at(folder)
    program = shutil.which(command, path=path)
    for hop in takewhile(lambda each: not reach.steers(each), _links_from(Path(program).absolute())) if program else ():
        found += [hop, *(_installed_at(hop.parent) if hop.parent.name in ("bin", ".bin") else ())]
    return [each for each in found if each.name and each not in reach.closed]


def _installed_at(folder: Path) -> list[Path]:
    packages = [above for above in folder.parents if above.name == "node_modules"]
    return packages[-1:] or [folder, *(folder.parent / name for name in _BESIDE_PROGRAMS)]


def _links_from(file: Path) -> Iterator[Path]:
    for _ in range(_MOST_LINKS):
        yield file
        if not file.is_symlink():
            return
        file = Path(os.path.normpath(file.parent / file.readlink()))
