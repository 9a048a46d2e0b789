"""Creating an instance, and its first agent."""

import shutil
import warnings

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.seed import seed_instance
from fleetlog.actors.operations.agents import create_agent
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.settings import RUNNER_PACKAGES

FIRST_AGENT = "assistant"
HOW_TO_GET_A_RUNNER = (
    "No agent CLI is on the PATH, so there is no agent yet. Install one, and log in to it:\n"
    + "".join(f"  npm install -g {package}\n" for package in RUNNER_PACKAGES.values())
    + "Then run `fleetlog agent create NAME`. Any other program can be an agent too, with --command."
)


def create_instance(instance: Instance) -> bool:
    """Add whatever an instance lacks. True if there was none."""
    is_new = not instance.exists()
    seed_instance(instance, _local_zone())
    return is_new


def create_first_agent(caller: Caller) -> str | None:
    if not (runner := installed_runner()):
        return None
    return create_agent(caller, FIRST_AGENT, {"runner": runner})


def installed_runner() -> str | None:
    return next(filter(shutil.which, RUNNER_PACKAGES), None)


def _local_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        with warnings.catch_warnings(action="ignore"):
            return get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        return "UTC"
