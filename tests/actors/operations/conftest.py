import shlex
import subprocess
import sys

import pytest

from tests.support.live import OBEDIENT, ask, wait_for
from tests.support.terminal import Terminal

HOSTILE = "=1+1 </pre><script>alert(1)</script> \x1b[2J"


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """A fleet that has worked in a repository, and is down. Tests may only append to it."""
    with Terminal(tmp_path_factory.mktemp("history")) as fleetlog:
        fleetlog.init()
        (shop := fleetlog.folder / "shop").mkdir()
        (shop / "a.txt").write_text("old\n")
        for command in (
            "init -q",
            "add .",
            "-c user.name=A -c user.email=a@a.invalid commit -qm A",
            "remote add origin .",
        ):
            subprocess.run(["git", *command.split()], cwd=shop, check=True, env=fleetlog.env)
        (shop / "diary.txt").write_text("The operator's own.\n")
        (script := fleetlog.folder / "obedient.py").write_text(OBEDIENT)
        fleetlog(
            "agent", "create", "ada", "--command", shlex.join([sys.executable, "-S", str(script)]), "--workdir", shop
        )
        fleetlog.script_agent("bo", OBEDIENT)
        fleetlog("up", "--detach")
        edit = "[open(name, 'w').write('new\\n') for name in ('a.txt', 'b *.txt', '.env')]; print('TASK_DONE')"
        ask(
            fleetlog,
            "bo",
            f"subprocess.run(['fleetlog', 'task', 'add', 'Renew', '--agent', 'ada', '--notes', {edit!r}])",
        )
        wait_for(fleetlog, "task.completed")
        ask(fleetlog, "bo", f"print({HOSTILE!r}) # {HOSTILE}")
        ask(fleetlog, "bo", "print('wombat')", conversation="private")
        fleetlog("down")
        fleetlog.first, fleetlog.job, fleetlog.hostile, fleetlog.private = sorted(
            (run["id"] for run in fleetlog.json("runs")), key=lambda run: int(run[1:])
        )
        yield fleetlog
