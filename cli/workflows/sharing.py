"""What a workflow's command needs while it works: its project's plan to itself, and a running fleet."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.workflows.drafts import digest
from fleetlog.cli.context import fleet_running
from fleetlog.events.errors import Refused


def must_not_be_paused(fleet: OpenInstance) -> None:
    if is_paused(fleet):
        raise Refused("The fleet is paused, so nothing would start. Run `fleetlog resume`.")


@contextmanager
def plan_lock(fleet: OpenInstance, project: str) -> Iterator[None]:
    """Hold the lock on a project's plan, or refuse if another command has it.

    That command would change which tasks are served, and hold the plan as it ends.
    """
    with _lock_file(fleet, f"plan-{digest(project)}") as lock:
        if not try_lock(lock):
            raise Refused(f"Another `fleetlog run` or `ship` is at work in {project}. `fleetlog plan` shows how far.")
        yield


@contextmanager
def shared_fleet(caller: Caller, purpose: str) -> Iterator[None]:
    """Run the fleet during the block, which SIGTERM interrupts as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a CI system's way to press Ctrl-C
    with fleet_running(caller, purpose):
        yield


def _lock_file(fleet: OpenInstance, name: str) -> BinaryIO:
    return (fleet.instance.data / f"{name}.lock").open("ab")
