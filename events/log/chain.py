"""The hash chain: each event's hash covers its stored bytes and the hash before it."""

from hashlib import sha256

GENESIS = bytes(32)
COLUMNS = "seq, time, stream, version, type, by, cause, cast(data as blob)"
# The values of COLUMNS, then the hash. It is a plain tuple, since a replay makes millions.
Row = tuple[int, int, str, int, str, str, int | None, bytes, bytes]


def chain_hash(
    previous: bytes, seq: int, time: int, stream: str, version: int, kind: str, by: str, cause: int | None, data: bytes
) -> bytes:
    """Return an event's hash, given the hash of the event before it."""
    header = f"{seq}\n{time}\n{stream}\n{version}\n{kind}\n{by}\n{'' if cause is None else cause}\n"
    return sha256(previous + header.encode() + data).digest()
