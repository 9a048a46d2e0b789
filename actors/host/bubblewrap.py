"""A command under bubblewrap: it sees the system's programs and what is within its reach, and has no network."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fleetlog.actors.host.git_guard import guarded_in
from fleetlog.actors.host.reach import Reach

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix")
# What a program in a folder of the PATH needs from beside that folder, as under pyenv, nvm or in a venv.
_BESIDE_PROGRAMS = ("lib", "libexec", "versions", "pyvenv.cfg")
_APART = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")


@cache
def bubblewrap() -> str | None:
    """The program, if this machine lets it make namespaces."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if found := shutil.which("bwrap"):
            trial = [found, *_APART, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
            return None if subprocess.run(trial, capture_output=True, timeout=10).returncode else found
    return None


def walled(argv: Sequence[str], cwd: Path, reach: Reach, path: str, home: str, *, writes: bool) -> list[str]:
    """`path` and `home` are the command's PATH and HOME. Its home and /tmp are empty, and end with it."""
    mounts: dict[Path, tuple[str, ...]] = {Path(each): ("--tmpfs",) for each in ("/tmp", home) if Path(each).name}
    seen = [*map(Path, _SYSTEM), *_programs(path, Path(home))]
    mounts |= {each: ("--ro-bind-try", str(each)) for each in seen if not reach.holds(each.resolve())}
    shown = [*seen, *reach.open]
    for each in filter(os.path.exists, reach.closed):
        if any(each.is_relative_to(folder) for folder in shown):
            mounts[each] = ("--tmpfs",) if each.is_dir() else ("--ro-bind", "/dev/null")
    opened = [folder for folder in reach.open if folder.is_dir()]
    mounts |= {folder: ("--bind" if writes else "--ro-bind", str(folder)) for folder in opened}
    if writes:
        sealed = [each for folder in opened for each in guarded_in(folder) if reach.holds(each)]
        mounts |= {each: ("--ro-bind", str(each)) for each in sealed}
        # A mount point cannot be renamed aside and made anew, so each folder on the way down becomes one.
        ways = {folder for each in (*sealed, *reach.closed) if each in mounts for folder in each.parents}
        mounts |= {folder: ("--bind", str(folder)) for folder in ways if reach.holds(folder) and folder not in mounts}
    ordered = sorted(mounts.items(), key=lambda pair: len(pair[0].parts))
    binds = [word for target, how in ordered for word in (*how, str(target))]
    return [str(bubblewrap()), *_APART, *binds, "--proc", "/proc", "--dev", "/dev", "--chdir", str(cwd), "--", *argv]


def _programs(path: str, home: Path) -> Iterator[Path]:
    for folder in map(Path, path.split(os.pathsep)):
        is_the_systems = any(folder.is_relative_to(system) for system in _SYSTEM)
        if folder.is_absolute() and not is_the_systems and not home.is_relative_to(folder):
            yield folder
            yield from (folder.parent / name for name in _BESIDE_PROGRAMS)
