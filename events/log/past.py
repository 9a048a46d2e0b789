"""The log as it was at one moment, for `--at`."""

from datetime import datetime

import msgspec

from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest


class _SnapshotPosition(msgspec.Struct):
    seq: int


class PastEventLog(SqliteEventLog):
    """A view of a log that ends at an earlier seq. It shares the log's connection, and its clock stands still."""

    def __init__(self, log: SqliteEventLog, seq: int, time: datetime) -> None:
        vars(self).update(vars(log), clock=lambda: time)
        self._seq = seq

    def head_seq(self) -> int:
        return self._seq

    def append(self, append: AppendRequest) -> list[Record]:
        raise Refused("The past cannot be changed. Leave --at out.")

    def snapshot(self, name: str) -> bytes | None:
        body = super().snapshot(name)
        return body if body and msgspec.json.decode(body, type=_SnapshotPosition).seq <= self._seq else None

    def save_snapshot(self, name: str, body: bytes) -> None:
        """Save nothing, since a snapshot of an earlier state would overwrite the current one."""
