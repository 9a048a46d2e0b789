"""The log, opened directly."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import msgspec

from fleetlog.events.control import TextErased
from fleetlog.events.errors import ActorReplaced, Refused, VersionConflict
from fleetlog.events.event import Record
from fleetlog.events.log.chain import COLUMNS, GENESIS, Row, link
from fleetlog.events.log.codec import DECODERS, decode_event, enc_hook, from_micros, to_micros
from fleetlog.events.log.database import LogDatabase
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.log.protocol import AppendRequest, ConsumerPosition, EventFilter, RecordPage
from fleetlog.events.log.texts import TextStore
from fleetlog.events.text import Text

T = TypeVar("T")
Clock = Callable[[], datetime]

_VERSIONS_KEPT = 10_000


def utc_now() -> datetime:
    return datetime.now(UTC)


class LogFile:
    """Safe to share between threads, and to open from any number of processes."""

    def __init__(
        self,
        path: Path,
        masker: SecretMasker | None = None,
        clock: Clock = utc_now,
        on_append: Callable[[], None] = lambda: None,
    ) -> None:
        self.database = LogDatabase(path)
        self.masker = masker or SecretMasker()
        self.clock = clock
        self._on_append = on_append
        # The end of the log, known for as long as this is its only writer.
        self._last: tuple[int, int, bytes] | None = None
        self._versions: dict[str, int] = {}
        self._sql: Callable[..., Any] = self.database.connection.execute
        self._texts = TextStore(self.database.connection, self.masker)
        self._encode = msgspec.json.Encoder(enc_hook=enc_hook(self._texts.store)).encode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def append(self, append: AppendRequest) -> list[Record]:
        records = self._transaction(lambda: self._append(append))
        self._on_append()
        return records

    def append_each(self, appends: Sequence[AppendRequest]) -> list[list[Record] | Exception]:
        """Independent appends under one commit. One that is refused leaves no trace, and spares the others."""

        def alone(append: AppendRequest) -> list[Record] | Exception:
            try:
                with self.database.connection:
                    records = self._append(append)
            except (VersionConflict, ActorReplaced, Refused, ValueError, TypeError, NotImplementedError) as error:
                self._forget()
                return error
            return records

        results = self._transaction(lambda: [alone(append) for append in appends])
        self._on_append()
        return results

    def append_all(self, appends: Sequence[AppendRequest]) -> None:
        """Under one commit, so all of them or none."""
        self._transaction(lambda: [self._append(append) for append in appends])
        self._on_append()

    def keys_under(self, prefix: str) -> dict[str, int]:
        """The idempotency keys that start so, each with the first seq that it stored."""
        with self.database.reading():
            return dict(self._sql("select key, first_seq from keys where key between ?1 and ?1 || x'ff'", (prefix,)))

    def keep_keys(self, keys: Sequence[str]) -> None:
        """For work that is to be done once, and whose result is a file and no event."""
        sql = "insert or ignore into keys values (?, 0, 0)"
        self._transaction(lambda: self.database.connection.executemany(sql, [(key,) for key in keys]))

    def _transaction(self, work: Callable[[], T]) -> T:
        def afresh_if_need_be() -> T:
            if not self.database.is_as_left or len(self._versions) > _VERSIONS_KEPT:
                self._forget()
            return work()

        return self.database.write(afresh_if_need_be)

    def _forget(self) -> None:
        self._last, self._versions = None, {}

    def _append(self, append: AppendRequest) -> list[Record]:
        if append.key and (seqs := self._sql("select first_seq, last_seq from keys where key = ?", (append.key,)).get):
            return self.read(EventFilter(after=seqs[0] - 1, until=seqs[1], limit=seqs[1] - seqs[0] + 1)).records
        if append.progress:
            self._advance(append.progress)
        for stream, version in append.expect.items():
            if self._version(stream) != version:
                raise VersionConflict(stream)
        records = self._write(append)
        if append.key and records:
            self._sql("insert into keys values (?, ?, ?)", (append.key, records[0].seq, records[-1].seq))
        return records

    def _write(self, append: AppendRequest) -> list[Record]:
        if append.events and not self._last:  # else the last commit was this connection's, and checked it
            self.database.raise_format()
        last = self._last or self._sql("select seq, time, hash from events order by seq desc limit 1").get
        seq, last_time, previous = last or (0, 0, GENESIS)
        micros = max(to_micros(self.clock()), last_time)
        time, records = from_micros(micros), []
        for event in append.events:
            seq, stream, data = seq + 1, event.stream, self._encode(event)
            if "\n" in stream + append.by:
                raise ValueError("The chain separates fields by line breaks, so a name cannot hold one")
            # A struct's constructor checks nothing, and what does not decode now never will.
            stored, version = DECODERS[event.type](data), self._version(stream) + 1
            row = (seq, micros, stream, version, event.type, append.by, append.cause, data)
            previous = link(previous, *row)
            self._sql("insert into events values (?, ?, ?, ?, ?, ?, ?, cast(? as text), ?)", (*row, previous))
            self._last, self._versions[stream] = (seq, micros, previous), version
            if isinstance(event, TextErased):
                self._texts.erase(event.row)
            records.append(Record(seq, time, stream, version, append.by, append.cause, stored))
        return records

    def _version(self, stream: str) -> int:
        if stream not in self._versions:
            found = self._sql("select version from events where stream = ? order by seq desc limit 1", (stream,))
            self._versions[stream] = found.get or 0
        return self._versions[stream]

    def _advance(self, progress: ConsumerPosition) -> None:
        self._sql(
            "update consumers set position = max(position, ?) where name = ? and epoch = ?",
            (progress.position, progress.consumer, progress.epoch),
        )
        if not self.database.connection.changes():
            raise ActorReplaced(progress.consumer)

    def begin(self, consumer: str) -> ConsumerPosition:
        """Open a new epoch. From now on, appends under an earlier one are refused."""
        sql = """
            insert into consumers values (?, 1, 0) on conflict do update set epoch = epoch + 1
            returning epoch, position
        """
        epoch, position = self._transaction(lambda: self._sql(sql, (consumer,)).get)
        return ConsumerPosition(consumer, epoch, position)

    def head(self) -> int:
        """The seq of the last event, or 0."""
        with self.database.reading():
            return self._sql("select max(seq) from events").get or 0

    def read(self, selection: EventFilter) -> RecordPage:
        head = self.head()
        until = head if selection.until is None else min(selection.until, head)
        where, values = "seq > ? and seq <= ?", list[int | str]((min(selection.after, head), until))
        for column, choices in (("stream", selection.streams), ("type", selection.types)):
            if choices is not None:
                where += f" and {column} in ({', '.join('?' * len(choices))})"
                values += choices
        if selection.having:
            where += " and instr(data, ?)"
            values.append(msgspec.json.encode(dict([selection.having])).decode()[1:-1])
        with self.database.reading():
            rows = self._sql(
                f"select {COLUMNS} from events where {where} order by seq limit ?", (*values, selection.limit)
            ).fetchall()
        records = [
            Record(seq, from_micros(time), stream, version, by, cause, decode_event(kind, data))
            for seq, time, stream, version, kind, by, cause, data in rows
        ]
        more = len(records) == selection.limit and records[-1].seq < until
        return RecordPage(records, records[-1].seq if more else max(until, selection.after), more)

    def streams_between(self, after: int, until: int) -> list[str]:
        """The streams that grew."""
        with self.database.reading():
            rows = self._sql("select distinct +stream from events where seq > ? and seq <= ?", (after, until))
            return [stream for (stream,) in rows]

    def seq_at(self, time: datetime) -> int:
        """The last event at or before a time, or 0. Times never decrease, so this needs no index."""

        def micros_of(seq: int) -> int:
            return int(self._sql("select time from events where seq >= ? order by seq limit 1", (seq,)).get)

        with self.database.reading():
            return bisect_right(range(1, self.head() + 1), to_micros(time), key=micros_of)

    def bodies(self, texts: Sequence[Text]) -> list[bytes | None]:
        with self.database.reading():
            return [self._texts.body(text) for text in texts]

    def rows(self) -> Iterator[Row]:
        """Every event as it is stored."""
        with self.database.reading():
            yield from self._sql(f"select {COLUMNS}, hash from events order by seq")

    def salted(self, row: int) -> tuple[bytes, bytes] | None:
        """A text's salt and body."""
        with self.database.reading():
            sql = "select cast(salt as blob), cast(body as blob) from texts where id = ?"
            return cast("tuple[bytes, bytes] | None", self._sql(sql, (row,)).get)

    def texts_holding(self, needle: bytes, after: int = 0) -> list[int]:
        with self.database.reading():
            return [
                row for (row,) in self._sql("select id from texts where id > ? and instr(body, ?)", (after, needle))
            ]

    def snapshot(self, name: str) -> bytes | None:
        with self.database.reading():
            body: bytes | None = self._sql("select body from snapshots where name = ?", (name,)).get
        return body

    def save_snapshot(self, name: str, body: bytes) -> None:
        self._transaction(lambda: self._sql("replace into snapshots values (?, ?)", (name, body)))

    def hash_at(self, seq: int) -> bytes | None:
        with self.database.reading():
            found: bytes | None = self._sql("select cast(hash as blob) from events where seq = ?", (seq,)).get
        return found
