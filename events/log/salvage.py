"""Fills a new log from a damaged one and a backup. Every event keeps its seq, by which others refer to it."""

from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import groupby

from fleetlog.events.control import TextErased
from fleetlog.events.custody import EventLost, LogSalvaged, LostRange
from fleetlog.events.event import UnreadableEvent
from fleetlog.events.log.chain import GENESIS, Row, chain_hash
from fleetlog.events.log.codec import decode_event, encode, from_micros, texts_of
from fleetlog.events.log.damaged import DamagedLog
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.log.text_index import index_texts, lookup_hash
from fleetlog.events.log.texts import text_reference
from fleetlog.events.text import Text

_TABLES = {"keys": "key, first_seq, last_seq", "consumers": "name, epoch, position"}


def shared_events(damaged: DamagedLog, backup: SqliteEventLog) -> int:
    """Return how many of a backup's events are the damaged log's too: all, unless their histories part."""
    agreed = 0
    for seq, *_, digest in backup.rows():
        if any(row[-1] == digest for row in damaged.events(seq)):
            agreed = seq
        elif damaged.is_chained(seq):
            return agreed
    return backup.head_seq()


class LogSalvage:
    """One salvage. `erased` has the references of texts that must not come back, whatever the events still say."""

    def __init__(
        self, damaged: DamagedLog, backup: SqliteEventLog | None, erased: Set[str], new: SqliteEventLog
    ) -> None:
        self._damaged = damaged
        self._backup = backup
        self._erased = erased
        self._new = new
        self._sql = new.database.connection.execute
        self._shared = shared_events(damaged, backup) if backup else 0
        self._last = damaged.last_seq(self._shared)
        self._texts: dict[int, tuple[Text, int]] = {}  # by row, each with the first event that points to it
        self._erasures = set[int]()  # the rows whose erasure the new log records
        self._lost: dict[int, int] = {}  # the time of the last event before each, by seq
        self._unchecked = list[int]()
        self._from_backup = 0

    def run(self, by: str) -> LogSalvaged:
        """Fill the new log, and end it with the record of what is missing."""
        database = self._new.database
        database.write(self._copy_events)
        gone = database.write(self._copy_texts)
        database.write(self._copy_tables)
        lost_texts = {seq for text, seq in gone if text.ref not in self._erased}
        record = LogSalvaged(
            events=self._last,
            from_backup=self._from_backup,
            lost=tuple(self._lost_ranges()),
            lost_texts=tuple(sorted(lost_texts)),
            unchecked=tuple(self._unchecked),
            is_end_known=self._damaged.ends_by(self._last),
            has_all_keys=not self._damaged.unreadable & _TABLES.keys(),
        )
        self._new.append(AppendRequest([record, *(TextErased(row=text.id) for text, _ in gone)], by))
        return record

    def _copy_events(self) -> None:
        previous, time = GENESIS, 0
        for seq, row in enumerate(self._originals(), 1):
            if row and not isinstance(event := decode_event(row[4], row[7]), UnreadableEvent):
                time = row[1]
                for text in texts_of(event):
                    self._texts.setdefault(text.id, (text, seq))
                if isinstance(event, TextErased):
                    self._erasures.add(event.row)
                columns = row[:-1]
            else:
                self._lost[seq] = time
                stand_in = EventLost(of_stream=self._damaged.streams.get(seq))
                columns = (seq, time, stand_in.stream, seq, stand_in.type, "salvage", None, encode(stand_in))
            previous = chain_hash(previous, *columns)
            self._sql("insert into events values (?, ?, ?, ?, ?, ?, ?, cast(? as text), ?)", (*columns, previous))

    def _originals(self) -> Iterator[Row | None]:
        """Yield each event as it was first stored, or None if it is lost."""
        previous: bytes | None = GENESIS  # None while the chain is broken
        for row in self._backup.rows() if self._backup else ():
            if row[0] <= self._shared:
                self._from_backup += row not in self._damaged.events(row[0])
                previous = row[-1]
                yield row
        is_sure = True  # whether `previous` was checked, and not only read from a row that is damaged
        for seq in range(self._shared + 1, self._last + 1):
            candidates = self._damaged.events(seq)
            for row in candidates:
                digest = chain_hash(previous or b"", *row[:-1])
                if digest == row[-1] or self._damaged.follows(seq + 1, digest):  # else its own hash is what is damaged
                    previous, is_sure = digest, True
                    yield row
                    break
            else:
                # The hash that would prove this event went with the one before it.
                is_next_to_gap = bool(candidates) and not is_sure and self._is_plausible(candidates[0])
                if is_next_to_gap:
                    self._unchecked.append(seq)
                previous = candidates[0][-1] if candidates else None
                is_sure = is_next_to_gap
                yield candidates[0] if is_next_to_gap else None

    def _is_plausible(self, row: Row) -> bool:
        seq, time, stream, _, kind, _, _, data, digest = row
        with suppress(NotImplementedError, OverflowError):
            is_continued = seq == self._last or self._damaged.follows(seq + 1, digest)
            return is_continued and bool(from_micros(time)) and decode_event(kind, data).stream == stream
        return False

    def _copy_texts(self) -> list[tuple[Text, int]]:
        """Copy each text that matches its digest, and return those that are gone with no erasure on record."""
        gone = []
        for row, (text, seq) in sorted(self._texts.items()):
            if row in self._erasures:
                continue
            if text.ref not in self._erased and (found := self._find(text)):
                self._sql("insert into texts values (?, ?, ?, ?)", (row, lookup_hash(found[1]), *found))
            else:
                gone.append((text, seq))
        # An empty row above all that were ever used, so that no number is given out twice.
        highest = max((*self._texts, *self._erasures), default=0)
        self._sql("insert into texts values (?, -1, x'', x'')", (highest + 1,))
        index_texts(self._sql)
        return gone

    def _find(self, text: Text) -> tuple[bytes, bytes] | None:
        saved = self._backup.salt_and_body(text.id) if self._backup else None
        candidates = (*self._damaged.texts(text.id), *filter(None, [saved]))
        return next((each for each in candidates if text_reference(text.id, *each) == text.ref), None)

    def _copy_tables(self) -> None:
        """Copy the consumers' positions, and the idempotency keys but those of lost events, which may be sent again."""
        for table, columns in _TABLES.items():
            saved = self._backup.database.connection.execute(f"select {columns} from {table}") if self._backup else ()
            for rows, last in ((saved, self._shared), (self._damaged.table(table, columns), self._last)):
                for row in rows:
                    match row:
                        case (str(), int(first), int(seq)) if seq <= last:
                            if table != "keys" or not (first in self._lost or seq in self._lost):
                                self._sql(f"replace into {table} values (?, ?, ?)", row)

    def _lost_ranges(self) -> Iterator[LostRange]:
        for _, numbered in groupby(enumerate(self._lost), key=lambda pair: pair[1] - pair[0]):
            seqs = [seq for _, seq in numbered]
            streams = {self._damaged.streams.get(seq, LostRange.UNKNOWN) for seq in seqs}
            after = from_micros(self._lost[seqs[0]]) if seqs[0] > 1 else None
            yield LostRange(seqs[0], seqs[-1], after, tuple(sorted(streams)))
