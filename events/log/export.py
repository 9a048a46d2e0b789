"""The log's export as JSON Lines, which can be verified with no other file."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct, field

from fleetlog.events.errors import Refused
from fleetlog.events.log.chain import Row
from fleetlog.events.log.codec import decode_event, from_micros, texts_of, to_micros
from fleetlog.events.log.database import FORMAT
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.texts import text_reference
from fleetlog.events.log.verify import HashChainVerification, verify_rows


class _ExportedText(Struct, omit_defaults=True):
    salt: bytes
    text: str | None = None
    base64: str | None = None  # in place of `text`, for a body that is not UTF-8


class _ExportedLine(Struct, omit_defaults=True):
    seq: int
    of: int  # the export's last seq, so that a file which was cut short shows it
    time: Annotated[datetime, Meta(tz=True)]
    stream: str
    version: int
    type: str
    by: str
    cause: int | None
    data: Raw  # the stored bytes, which the hash covers
    hash: str
    texts: dict[int, _ExportedText] = field(default_factory=dict)  # by row: those that no earlier line has
    format: int = 1  # the log's, on the first line


class _NotAnEvent(Exception):
    pass


def export_jsonl(log: SqliteEventLog) -> Iterator[bytes]:
    """Yield a line of JSON for each event, with the texts that no earlier line holds."""
    exported_texts = set[int]()
    with log.database.reading(), log.database.connection:
        last = log.head_seq()
        for seq, time, stream, version, kind, by, cause, data, digest in log.rows():
            new = {text.id for text in texts_of(decode_event(kind, data))} - exported_texts
            exported_texts |= new
            texts = {number: _body(*found) for number in sorted(new) if (found := log.salt_and_body(number))}
            line = _ExportedLine(
                seq, last, from_micros(time), stream, version, kind, by, cause, Raw(data), digest.hex(), texts
            )
            if seq == 1:
                line.format = log.database.format
            yield msgspec.json.encode(line) + b"\n"


def _body(salt: bytes, body: bytes) -> _ExportedText:
    with suppress(UnicodeDecodeError):
        return _ExportedText(salt, body.decode())
    return _ExportedText(salt, base64=b64encode(body).decode())


def verify_export(lines: Iterable[bytes], known_head: str | None) -> HashChainVerification:
    """Verify the lines of an export, as `verify` does a log."""
    references: dict[int, str] = {}
    count = 0
    last_seq = 1
    head_hash = ""

    def rows() -> Iterator[Row]:
        nonlocal count, last_seq, head_hash
        for raw in filter(bytes.strip, lines):
            try:
                line = msgspec.json.decode(raw.removeprefix(b"\xef\xbb\xbf"), type=_ExportedLine)
                for number, text in line.texts.items():
                    body = b64decode(text.base64) if text.base64 else (text.text or "").encode()
                    found = text_reference(number, text.salt, body)
                    if references.setdefault(number, found) != found:
                        raise ValueError(f"it has text {number} a second time")
                digest = bytes.fromhex(line.hash)
            except (ValueError, RecursionError) as error:
                raise _NotAnEvent(error) from None
            if line.format > FORMAT:
                raise Refused(f"The export has format {line.format}, from a newer Fleetlog. Upgrade to verify it.")
            columns = line.seq, to_micros(line.time), line.stream, line.version, line.type, line.by, line.cause
            yield (*columns, bytes(line.data), digest)
            count, head_hash = line.seq, line.hash
            last_seq = max(last_seq, line.of)

    try:
        return verify_rows(rows(), references.get, lambda: last_seq, known_head, None)
    except _NotAnEvent as error:
        fault = f"The line of event {count + 1} is not as `audit export` writes one: {error}."
        return HashChainVerification(events=count, head=head_hash, fault_seq=count + 1, fault=fault)
