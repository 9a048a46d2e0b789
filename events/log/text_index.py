"""The index that finds a stored text by its content, so that equal texts share a row.

An entry for each new text would add a page at a random place to every commit. So texts enter the `text_index` table in
batches, and each writer keeps the hashes of the later ones in memory.
"""

from collections.abc import Callable
from hashlib import sha256
from typing import cast

import apsw

BATCH_TEXTS = 4096


def lookup_hash(body: bytes) -> int:
    """Return the number under which an equal text is found."""
    return int.from_bytes(sha256(body).digest()[:6])


def index_texts(execute: Callable[[str, tuple[int]], object], after: int = 0) -> None:
    """Enter every text after a row into the table."""
    execute("insert or ignore into text_index select lookup, id from texts where id > ? order by lookup", (after,))


class TextIndex:
    """One connection's use of the index, inside its write transactions."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._recent: dict[int, int] = {}  # the row of each hash that the table may lack
        self._last_row = 0  # that `_recent` covers
        self._is_current = False

    def find(self, lookup: int, body: bytes) -> tuple[int, bytes] | None:
        """Return the row and the salt of the stored text with these bytes."""
        if not self._is_current:
            self._catch_up()
        recent = self._recent.get(lookup)
        indexed = self._db.execute("select id from text_index where lookup = ?", (lookup,)).fetchall()
        for (row,) in [(recent,), *indexed] if recent else indexed:
            if salt := self._db.execute("select salt from texts where id = ? and body = ?", (row, body)).get:
                return cast("int", row), salt
        return None

    def add(self, lookup: int, row: int) -> None:
        """Note a row that was just inserted. Rows are numbered without gaps, so each batch ends with one of them."""
        if self._is_current:
            self._recent[lookup] = self._last_row = row
        if not row % BATCH_TEXTS:
            index_texts(self._db.execute, row - BATCH_TEXTS)
            self._recent.clear()

    def expire(self, *, was_rolled_back: bool) -> None:
        """Note that another connection has written, or that rows of this one's were taken back."""
        self._is_current = False
        if was_rolled_back:
            self._last_row = 0

    def _catch_up(self) -> None:
        last_row = self._db.execute("select max(id) from texts").get or 0
        if self._last_row <= (last_indexed := last_row - last_row % BATCH_TEXTS):
            self._recent, self._last_row = {}, last_indexed
        self._recent.update(self._db.execute("select lookup, id from texts where id > ?", (self._last_row,)))
        self._last_row = last_row
        self._is_current = True
