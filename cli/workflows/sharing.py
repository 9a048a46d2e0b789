"""Locks for commands that run side by side: one at a time on a project's plan, and any number on one fleet."""

import fcntl
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from fleetlog.actors.host.locks import locked, try_lock
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.workflows.drafts import digest
from fleetlog.cli.context import fleet_running
from fleetlog.cli.output import note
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
    """Run the fleet during the block. The command that starts it stops it, once the others that use it have ended."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a CI system's way to press Ctrl-C
    with _lock_file(caller, "users") as users, ExitStack() as fleet:
        fcntl.flock(users, fcntl.LOCK_SH)
        with locked(caller.instance.data / "starting.lock"):
            is_own = not caller.instance.is_running()
            fleet.enter_context(fleet_running(caller, purpose))
        try:
            yield
        except KeyboardInterrupt:
            if is_own:
                note(f"Stopping the fleet. Open runs have {caller.settings.fleet.drain.total_seconds():g} s to finish.")
            raise
        except Refused:
            _wait_for_other_users(users, is_own=is_own)
            raise
        _wait_for_other_users(users, is_own=is_own)


def _wait_for_other_users(users: BinaryIO, *, is_own: bool) -> None:
    if is_own and not try_lock(users):
        note("Another command uses the fleet that this one started, so it waits for that to end.")
        fcntl.flock(users, fcntl.LOCK_EX)


def _lock_file(fleet: OpenInstance, name: str) -> BinaryIO:
    return (fleet.instance.data / f"{name}.lock").open("ab")
