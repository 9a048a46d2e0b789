"""The installed programs that a sandbox shows."""

import os
import shutil
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from fleetlog.actors.host.sandbox.reach import Reach

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix")))
# What a program needs from beside its folder, as under pyenv, nvm or in a venv.
_BESIDE_PROGRAMS = ("lib", "libexec", "versions", "pyvenv.cfg")
_MOST_LINKS = 10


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
