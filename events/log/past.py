"""The log as it was at one moment. It is the same connection, with an earlier end and a clock that stands."""

from datetime import datetime

import msgspec

from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.protocol import AppendRequest


class _SnapshotPosition(msgspec.Struct):
    seq: int


class PastLog(LogFile):
    def __init__(self, log: LogFile, seq: int, time: datetime) -> None:
        vars(self).update(vars(log), clock=lambda: time)
        self._seq = seq

    def head(self) -> int:
        return self._seq

    def append(self, append: AppendRequest) -> list[Record]:
        raise Refused("The past cannot be changed. Leave --at out.")

    def snapshot(self, name: str) -> bytes | None:
        body = super().snapshot(name)
        return body if body and msgspec.json.decode(body, type=_SnapshotPosition).seq <= self._seq else None

    def save_snapshot(self, name: str, body: bytes) -> None:
        """It would replace a later one."""
