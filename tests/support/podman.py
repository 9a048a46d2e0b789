"""A real Podman with a store of the test's own, and one small image made from this machine's programs."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from fleetlog.actors.host.sandbox.containers import ContainerEngine
from fleetlog.events.errors import Refused
from fleetlog.events.settings import ContainerSettings
from tests.support.programs import program

IMAGE = "localhost/small"
# slirp4netns, as for a user who is not root, so that no bridge and no firewall rule is left on the machine.
_CONFIG = '[containers]\nnetns = "slirp4netns"\n'
_LIMITS = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")


@contextmanager
def podman():
    """The settings for it."""
    for name in ("runc", "slirp4netns"):
        program(name)
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short:
        places = " ".join(f"--{name}={short}/{name}" for name in ("root", "runroot", "tmpdir"))
        Path(short, "containers.conf").write_text(_CONFIG)
        options = f"{places} --storage-driver=vfs --runtime={program('runc')} --events-backend=none"
        variables = f"PATH={shlex.quote(os.environ['PATH'])} CONTAINERS_CONF={short}/containers.conf"
        (wrapper := Path(short, "podman")).write_text(
            f'#!/bin/sh\n{variables} exec {program("podman")} {options} "$@"\n'
        )
        wrapper.chmod(0o755)
        engine = ContainerEngine((str(wrapper),), _LIMITS)
        try:
            engine.call("import", "--change=CMD /bin/true", _root_file_system(Path(short, "image")), IMAGE)
            engine.call("run", "--rm", "--network=none", *_LIMITS, IMAGE)
        except Refused as refusal:
            pytest.skip(f"needs the program podman to be allowed to run containers: {refusal}")
        try:
            yield ContainerSettings(engine=engine.command, run_args=_LIMITS, image=IMAGE)
        finally:
            with suppress(Refused):
                engine.call("rm", "--all", "--force", "--time=0")
                if os.getuid():  # its store belongs to this user's subordinate ids
                    engine.call("unshare", "rm", "-rf", f"{short}/root")


def fetching(place):
    """A command that prints what a web server at HOST:PORT answers, with the programs that the image has."""
    return f"printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat -t 9 - TCP:{place},shut-none 2>/dev/null"


def _root_file_system(root):
    binaries = [program(name) for name in ("git", "socat")]
    libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *binaries], text=True)))
    places = {f"bin/{Path(file).name}": file for file in (*binaries, program("busybox"))}
    for place, file in (places | {file[1:]: file for file in libraries}).items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / place)
    for name in set(subprocess.check_output([program("busybox"), "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    (root / "tmp").mkdir(mode=0o1777)
    return shutil.make_archive(root, "tar", root)
