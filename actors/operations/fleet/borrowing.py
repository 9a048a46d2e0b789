"""A fleet that runs only while commands need it: the first of them starts it, and the last stops it."""

import fcntl
from collections.abc import Callable
from contextlib import suppress

from fleetlog.actors.host.locks import locked, try_lock
from fleetlog.actors.instance.process_registry import supervisor_process
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet import lifecycle


class FleetLoan:
    """One command's use of the fleet. It is a shared lock, so a command that is killed keeps no other waiting."""

    def __init__(self, caller: Caller) -> None:
        data = caller.instance.data
        self._caller = caller
        self._users = (data / "users.lock").open("ab")
        # Held while a command comes or goes, so that none joins a fleet that is half started or half stopped.
        self._door = data / "starting.lock"
        self._started = data / "borrowed.pid"

    def begin(self, before_starting: Callable[[], None]) -> None:
        """Join the fleet's users, and start the fleet if it is down."""
        try:
            with locked(self._door):
                fcntl.flock(self._users, fcntl.LOCK_SH)
                if not self._caller.instance.is_running():
                    before_starting()
                    self._started.write_text(str(lifecycle.start_detached(self._caller)))
        except BaseException:
            self._users.close()
            raise

    def end(self, before_stopping: Callable[[], None]) -> None:
        """Leave, and stop the fleet if no user is left and it was not started by `up`."""
        with locked(self._door), self._users:
            if not try_lock(self._users):
                return
            with suppress(FileNotFoundError):
                supervisor = supervisor_process(self._caller.instance)
                pid = self._started.read_text()
                self._started.unlink()
                if not supervisor or str(supervisor.pid) == pid:  # one that died may have left processes
                    before_stopping()
                    lifecycle.shut_down(self._caller)
