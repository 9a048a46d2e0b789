"""The `texts` table: each distinct text once, masked, and erasable."""

import os
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from hashlib import sha256

import apsw

from fleetlog.events.errors import Refused
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.log.text_index import TextIndex, lookup_hash
from fleetlog.events.text import Text

MAX_TEXT_BYTES = 50 * 2**20


def text_reference(row: int, salt: bytes, body: bytes) -> str:
    """Return the `ID:SIZE:DIGEST` by which events point to a stored text."""
    digest = urlsafe_b64encode(sha256(salt + body).digest()[:18]).decode()
    return f"{row}:{len(body)}:{digest}"


class TextStore:
    """The reader and writer of the `texts` table."""

    def __init__(self, db: apsw.Connection, masker: SecretMasker) -> None:
        self._db = db
        self._masker = masker
        self.index = TextIndex(db)

    def store(self, text: Text) -> str:
        """Mask and store a text, unless the same one is stored already, and return its reference."""
        if text.body is None:
            return text.ref
        if len(text.body) > MAX_TEXT_BYTES:
            raise Refused(f"A text of {len(text.body):,} bytes is over the log's limit of 50 MiB. Pass a path instead.")
        body = self._masker.mask_bytes(text.body)
        lookup = lookup_hash(body)
        if same := self.index.find(lookup, body):
            return text_reference(*same, body)
        salt = os.urandom(16)
        return text_reference(self._insert(lookup, salt, body), salt, body)

    def _insert(self, lookup: int, salt: bytes, body: bytes) -> int:
        self._db.execute("insert into texts (lookup, salt, body) values (?, ?, ?)", (lookup, salt, body))
        row = self._db.last_insert_rowid()
        self.index.add(lookup, row)
        return row

    def _body(self, text: Text) -> bytes | None:
        if text.body is not None:
            return text.body
        body: bytes | None = self._db.execute("select cast(body as blob) from texts where id = ?", (text.id,)).get
        return body

    def bodies(self, texts: Sequence[Text]) -> list[bytes | None]:
        """Return each text's bytes, or None for one that is erased."""
        rows = [text.id for text in texts if text.body is None]
        if len(rows) < 2:
            return [self._body(text) for text in texts]
        # One statement for all, since each takes and releases the file's lock.
        sql = "select id, cast(body as blob) from texts where id in (select value from json_each(?))"
        stored: dict[int, bytes] = dict(self._db.execute(sql, (str(rows),)))
        found = map(stored.get, rows)
        return [next(found) if text.body is None else text.body for text in texts]

    def erase(self, row: int) -> None:
        # SQLite would reuse the highest id, so an empty row goes above it. AUTOINCREMENT would slow every append.
        self._insert(-1, b"", b"")
        # A hash that stayed in the index would confirm a guess of the text.
        self._db.execute(
            "delete from text_index where (lookup, id) = (select lookup, id from texts where id = ?)", (row,)
        )
        self._db.execute("delete from texts where id = ?", (row,))
