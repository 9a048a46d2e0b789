"""The health of each connector, kept in files.

It changes too often for the log, and matters only while the fleet runs.
"""

from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct

from fleetlog.actors.instance.folder import Instance


class ConnectorHealth(Struct, frozen=True, kw_only=True):
    """What a connector, or one of its parts, last reported about itself."""

    name: str  # such as "telegram" or "telegram/ada"
    last_poll: datetime | None = None  # the last that succeeded
    stalls_at: datetime | None = None  # with no newer report by then, the connector is stuck
    problem: str | None = None

    def trouble(self, now: datetime) -> str | None:
        """Return the reported problem or, if the report is overdue, that the poll has stalled."""
        if self.problem or not self.stalls_at or now < self.stalls_at:
            return self.problem
        return "Its poll has stalled. It recovers by itself; if that lasts, check the network."


def write_health(instance: Instance, health: ConnectorHealth) -> None:
    file = instance.runtime / f"{_stem(health.name)}.health"
    with suppress(OSError):
        draft = file.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(health))
        draft.replace(file)


def read_health(instance: Instance) -> list[ConnectorHealth]:
    found = []
    for file in sorted(instance.runtime.glob("*.health")):
        with suppress(OSError):
            found.append(msgspec.json.decode(file.read_bytes(), type=ConnectorHealth))
    return found


def forget_health(instance: Instance, name: str) -> None:
    """Remove the health of a name, and of its parts: "linear" includes "linear/ada"."""
    for pattern in (f"{_stem(name)}.health", f"{_stem(name)}.*.health"):
        for file in instance.runtime.glob(pattern):
            file.unlink(missing_ok=True)


def _stem(name: str) -> str:
    return name.replace("/", ".")
