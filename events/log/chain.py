"""The hash chain: each event's hash covers its stored bytes and the hash before it."""

from hashlib import sha256
from typing import NamedTuple

GENESIS = bytes(32)


class Row(NamedTuple):
    seq: int
    time: int
    stream: str
    version: int
    type: str
    by: str
    cause: int | None
    data: bytes


COLUMNS = "seq, time, stream, version, type, by, cause, cast(data as blob)"


def link(previous: bytes, row: Row) -> bytes:
    seq, time, stream, version, kind, by, cause, data = row
    header = f"{seq}\n{time}\n{stream}\n{version}\n{kind}\n{by}\n{'' if cause is None else cause}\n"
    return sha256(previous + header.encode() + data).digest()
