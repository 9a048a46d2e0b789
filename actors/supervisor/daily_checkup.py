"""The fleet's own run of `doctor`."""

import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.caller import open_caller
from fleetlog.actors.operations.fleet.checkups import next_checkup
from fleetlog.events.errors import Refused

_LONGEST_PAUSE = timedelta(minutes=10)
_TIMEOUT_S = 3600


def check_daily(instance: Instance, environ: Mapping[str, str]) -> None:
    """Run `doctor` whenever a checkup is due, but never in a fleet's first minutes.

    It runs in a process of its own, so that the head process loads no connector.
    """
    with open_caller(instance) as caller:
        while True:
            time.sleep(min(caller.settings.fleet.checkup, _LONGEST_PAUSE).total_seconds())
            with suppress(Refused, OSError, subprocess.TimeoutExpired):
                caller.refresh_settings()
                due = next_checkup(caller)
                if due and due <= caller.now():
                    argv = [*instance.command, "doctor", "--report"]
                    subprocess.run(argv, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S)
