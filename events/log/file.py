"""The log, opened directly as a SQLite file."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import msgspec

from fleetlog.events.control import TextErased
from fleetlog.events.errors import Refused, StaleActorError, VersionConflict
from fleetlog.events.event import Record
from fleetlog.events.log.chain import COLUMNS, GENESIS, Row, chain_hash
from fleetlog.events.log.codec import DECODERS, decode_event, enc_hook, from_micros, to_micros
from fleetlog.events.log.database import LogDatabase
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.log.protocol import AppendRequest, ConsumerPosition, EventFilter, RecordPage
from fleetlog.events.log.snapshots import FoldSnapshotFolder
from fleetlog.events.log.texts import TextStore
from fleetlog.events.log.timeline import STEP_BACK_KEY, last_seq_at, time_of_append
from fleetlog.events.text import Text

T = TypeVar("T")
Clock = Callable[[], datetime]

_VERSIONS_KEPT = 10_000


def utc_now() -> datetime:
    return datetime.now(UTC)


class SqliteEventLog:
    """The event log in a SQLite file. It is safe to share between threads, and to open from any number of processes."""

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
        self.snapshots = FoldSnapshotFolder(path.with_name("snapshots"), self.hash_at)
        self.before_append: Callable[[], None] = lambda: None  # the last chance to teach the masker
        self._on_append = on_append
        # The last event's seq, time and hash, and stream versions: cached while no other connection writes.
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
        self.before_append()
        records = self._transaction(lambda: self._append(append))
        self._on_append()
        return records

    def append_each(self, appends: Sequence[AppendRequest]) -> list[list[Record] | Exception]:
        """Commit independent appends together, and return the records or the error of each.

        An append that is refused leaves no trace, and does not affect the others.
        """

        def append_one(append: AppendRequest) -> list[Record] | Exception:
            try:
                with self.database.connection:
                    records = self._append(append)
            except (VersionConflict, StaleActorError, Refused, ValueError, TypeError, NotImplementedError) as error:
                self._drop_caches(was_rolled_back=True)
                return error
            return records

        results = self._transaction(lambda: [append_one(append) for append in appends])
        self._on_append()
        return results

    def append_all(self, appends: Sequence[AppendRequest]) -> list[list[Record]]:
        """Commit several appends in one transaction, all of them or none, and return the records of each."""
        results = self._transaction(lambda: [self._append(append) for append in appends])
        self._on_append()
        return results

    def keys_with_prefix(self, prefix: str) -> dict[str, int]:
        """Return the idempotency keys with this prefix, each with the first seq that it stored."""
        with self.database.reading():
            return dict(self._sql("select key, first_seq from keys where key between ?1 and ?1 || x'ff'", (prefix,)))

    def store_keys(self, keys: Sequence[str]) -> None:
        """Store idempotency keys with no events, for one-time work whose result is a file."""
        sql = "insert or ignore into keys values (?, 0, 0)"
        self._transaction(lambda: self.database.connection.executemany(sql, [(key,) for key in keys]))

    def _transaction(self, work: Callable[[], T]) -> T:
        def with_valid_caches() -> T:
            if not self.database.is_unchanged or len(self._versions) > _VERSIONS_KEPT:
                self._drop_caches(was_rolled_back=self.database.was_rolled_back)
            return work()

        return self.database.write(with_valid_caches)

    def _drop_caches(self, *, was_rolled_back: bool) -> None:
        self._texts.index.expire(was_rolled_back=was_rolled_back)
        self._last = None
        self._versions = {}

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
        if append.events and not self._last:  # otherwise this connection's last commit checked the format
            self.database.raise_format()
        last = self._last or self._sql("select seq, time, hash from events order by seq desc limit 1").get
        seq, last_time, previous = last or (0, 0, GENESIS)
        micros = time_of_append(to_micros(self.clock()), last_time)
        if append.events and micros < last_time:
            self._sql("replace into keys values (?1 || ?2, ?2, ?2)", (STEP_BACK_KEY, seq + 1))
        time = from_micros(micros)
        records = []
        for event in append.events:
            seq += 1
            stream = event.stream
            data = self._encode(event)
            if "\n" in stream + append.by:
                raise ValueError("The chain separates fields by line breaks, so a name cannot hold one")
            # Decoding validates the event, which its constructor did not. Once stored, it would be unreadable for good.
            stored = DECODERS[event.type](data)
            version = self._version(stream) + 1
            row = (seq, micros, stream, version, event.type, append.by, append.cause, data)
            previous = chain_hash(previous, *row)
            self._sql("insert into events values (?, ?, ?, ?, ?, ?, ?, cast(? as text), ?)", (*row, previous))
            self._last = (seq, micros, previous)
            self._versions[stream] = version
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
        """Move a consumer's position forward, or raise StaleActorError if its epoch is over."""
        self._sql(
            "update consumers set position = max(position, ?) where name = ? and epoch = ?",
            (progress.position, progress.consumer, progress.epoch),
        )
        if not self.database.connection.changes():
            raise StaleActorError(progress.consumer)

    def begin(self, consumer: str) -> ConsumerPosition:
        """Open a new epoch. From now on, appends under an earlier one are refused."""
        sql = """
            insert into consumers values (?, 1, 0) on conflict do update set epoch = epoch + 1
            returning epoch, position
        """
        epoch, position = self._transaction(lambda: self._sql(sql, (consumer,)).get)
        return ConsumerPosition(consumer, epoch, position)

    def head_seq(self) -> int:
        """Return the seq of the last event, or 0."""
        with self.database.reading():
            return self._sql("select max(seq) from events").get or 0

    def read(self, selection: EventFilter) -> RecordPage:
        head_seq = self.head_seq()
        until = head_seq if selection.until is None else min(selection.until, head_seq)
        where = "seq > ? and seq <= ?"
        values: list[int | str] = [min(selection.after, head_seq), until]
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
        """Return the streams that grew in this range of seqs."""
        with self.database.reading():
            rows = self._sql("select distinct +stream from events where seq > ? and seq <= ?", (after, until))
            return [stream for (stream,) in rows]

    def seq_at(self, time: datetime) -> int:
        """Return the seq of the last event at or before a time, or 0."""

        def micros_of(seq: int) -> int:
            return int(self._sql("select time from events where seq >= ? order by seq limit 1", (seq,)).get)

        with self.database.reading():
            return last_seq_at(
                to_micros(time), self.head_seq(), self.keys_with_prefix(STEP_BACK_KEY).values(), micros_of
            )

    def bodies(self, texts: Sequence[Text]) -> list[bytes | None]:
        with self.database.reading():
            return self._texts.bodies(texts)

    def rows(self) -> Iterator[Row]:
        """Yield every event as it is stored."""
        with self.database.reading():
            yield from self._sql(f"select {COLUMNS}, hash from events order by seq")

    def salt_and_body(self, row: int) -> tuple[bytes, bytes] | None:
        """Return a text's salt and body, or None if its row is gone."""
        with self.database.reading():
            sql = "select cast(salt as blob), cast(body as blob) from texts where id = ?"
            return cast("tuple[bytes, bytes] | None", self._sql(sql, (row,)).get)

    def all_texts(self) -> Iterator[tuple[int, bytes]]:
        """Yield the row and the body of every stored text."""
        with self.database.reading():
            yield from self._sql("select id, cast(body as blob) from texts where length(salt)")

    def snapshot(self, name: str) -> bytes | None:
        return self.snapshots.read(name)

    def save_snapshot(self, name: str, body: bytes) -> None:
        self.snapshots.save(name, self.head_seq(), body)

    def hash_at(self, seq: int) -> bytes | None:
        with self.database.reading():
            found: bytes | None = self._sql("select cast(hash as blob) from events where seq = ?", (seq,)).get
        return found
