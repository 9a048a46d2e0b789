"""How a route, which must not block, reaches the operations."""

from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from anyio import to_thread

from fleetlog.actors.operations.caller import Caller

T = TypeVar("T")


class OperationExecutor:
    """The gateway's own caller, which threads take in turn."""

    def __init__(self, caller: Caller) -> None:
        self.instance = caller.instance
        self._caller, self._turn = caller, Lock()

    async def __call__(self, work: Callable[[Caller], T]) -> T:
        def in_turn() -> T:
            with self._turn:
                self._caller.refresh_settings()  # a key that was just changed counts at once
                return work(self._caller)

        return await to_thread.run_sync(in_turn)
