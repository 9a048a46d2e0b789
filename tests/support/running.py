"""One run of a runner, with no fleet around it."""

import os
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fleetlog.actors.agent.environment.run_environment import Outfitter
from fleetlog.actors.agent.runners.protocol import Halt, Request
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.instance.assets.layers import Layer
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.log.masking import Masker
from fleetlog.events.settings import AgentSettings, Settings
from tests.support.home import move_in
from tests.support.programs import SANDBOX


def request(folder, **changes):
    (folder / "work").mkdir(exist_ok=True)
    minute = timedelta(minutes=1)
    usual = {"system": "You like tea.\n\n", "user": "Go.", "env": {"PATH": os.defpath}, "workdir": folder / "work"}
    return Request(**{"run": uuid4().hex, "scratch": folder, "timeout": minute, "silence": minute, **usual, **changes})


@contextmanager
def outfitted(runner, folder, report, halt, own=None, settings=None, root=None, **changes):
    """The request, in an instance at `folder/fleet` whose user layer is `folder/user`."""
    (instance := Instance(root or folder / "fleet")).root.mkdir(exist_ok=True)
    layers = [Layer.at("user", folder / "user"), Layer.at("instance", instance.root)]
    env = changes.setdefault("env", {"PATH": os.defpath})
    if not (own or {}).get("login_dir"):
        move_in(Path(env.setdefault("HOME", str(folder / "home"))))
    # A socket's path is short.
    with instance.open_log(Masker()) as log, TemporaryDirectory(dir="/tmp") as scratch:
        agent = AgentSettings(**{"sandbox": SANDBOX, **(own or {})})
        outfitter = Outfitter(instance, settings or Settings(), agent, runner, layers, log, "test")
        with outfitter.around(request(folder, scratch=Path(scratch), **changes), report, halt) as ready:
            yield ready


def run(runner, folder, halt=None, **changes):
    """The result, and all that was reported."""
    steps, halt = [], halt or Halt()
    with outfitted(runner, folder, steps.append, halt, **changes) as ready:
        return RUNNERS[runner](ready, steps.append, halt), steps


def of_type(steps, kind):
    return [step for step in steps if isinstance(step, kind)]
