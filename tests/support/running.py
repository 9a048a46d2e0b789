"""One run of a runner, with no fleet around it."""

import os
from datetime import timedelta
from uuid import uuid4

from fleetlog.actors.agent.runners.protocol import Halt, Request
from fleetlog.actors.agent.runners.registry import RUNNERS


def request(folder, **changes):
    (folder / "work").mkdir(exist_ok=True)
    minute = timedelta(minutes=1)
    usual = {"system": "You like tea.\n\n", "user": "Go.", "env": {"PATH": os.defpath}, "workdir": folder / "work"}
    return Request(**{"run": uuid4().hex, "scratch": folder, "timeout": minute, "silence": minute, **usual, **changes})


def run(runner, folder, halt=None, **changes):
    """The result, and all that was reported."""
    steps = []
    return RUNNERS[runner](request(folder, **changes), steps.append, halt or Halt()), steps


def of_type(steps, kind):
    return [step for step in steps if isinstance(step, kind)]
