"""The SQLite file under the log: its format, its write lock and its failures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import TypeVar

import apsw

from fleetlog.events.errors import HOW_TO_SALVAGE, LogDamaged, Refused, StorageError
from fleetlog.events.log.text_index import index_texts
from fleetlog.events.log.write_lock import LogWriteLock

T = TypeVar("T")

# Raise this once in any release that writes what the last one cannot read: a new event type, field or setting.
FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"FLOG")
_BUSY_MS = 10_000
# A commit writes and syncs whole pages, so half of SQLite's usual size makes a single append a tenth faster.
PAGE_BYTES = 2048
_CHECKPOINT_PAGES = 8000
# Format 1 kept snapshots in the log's file, and indexed each text as it was stored.
_FROM_FORMAT_1 = """
drop table if exists snapshots;
drop index if exists texts_by_lookup;
create table if not exists text_index (lookup integer, id integer, primary key (lookup, id)) without rowid;
"""


class LogDatabase:
    """One connection to the log's SQLite file, which threads use in turn."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_unchanged = False  # during a write: whether nothing has changed since this connection's last commit
        self.was_rolled_back = False  # during a write: whether this connection's last one failed
        self._committed_version: int | None = None
        self._thread_lock = RLock()
        with self.reading():
            if not path.exists():
                path.touch(0o600)
            self._write_lock = LogWriteLock(Path(f"{path}.lock"))
            self.connection = apsw.Connection(str(path))
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def _prepare(self) -> None:
        db = self.connection
        db.set_busy_timeout(_BUSY_MS)
        is_new = self._check_format()
        db.execute("pragma synchronous = full; pragma fullfsync = on; pragma secure_delete = on").fetchall()
        db.pragma("wal_autocheckpoint", _CHECKPOINT_PAGES)
        if not is_new:
            return
        with self._locked():
            if self._check_format():
                db.pragma("page_size", PAGE_BYTES)
                db.pragma("journal_mode", "wal")
                with db:
                    db.execute(Path(__file__).with_name("schema.sql").read_text())
                    db.execute(f"pragma application_id = {_APPLICATION_ID}; pragma user_version = {FORMAT}")

    def _check_format(self) -> bool:
        """Refuse a file that this release must not write to, and return whether the file is still empty."""
        application, version, tables = self.connection.execute(
            "select application_id, user_version, (select count(*) from sqlite_schema)"
            " from pragma_application_id, pragma_user_version"
        ).get
        if tables and application != _APPLICATION_ID:
            raise Refused(f"{self.path} is a database, but not a Fleetlog log. Move it away, or choose another --root.")
        if version > FORMAT:
            raise Refused(
                f"{self.path} has format {version}, from a newer Fleetlog; this one reads up to {FORMAT}."
                " Upgrade Fleetlog. The log was not changed."
            )
        return not tables

    @property
    def format(self) -> int:
        """Return the format of the last release that appended to this log."""
        with self.reading():
            return int(self.connection.pragma("user_version"))

    def raise_format(self) -> None:
        """Bring the log to this format, in the transaction of an append. Refuse if a newer release has marked it."""
        if self.format != FORMAT:
            self._check_format()
            self.connection.execute(_FROM_FORMAT_1)
            index_texts(self.connection.execute)
            self.connection.pragma("user_version", FORMAT)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Hold the connection for this thread, and turn SQLite's errors into readable ones."""
        with self._thread_lock:
            try:
                yield
            except (apsw.Error, OSError, UnicodeDecodeError) as error:
                raise self._explain(error) from error

    def write(self, work: Callable[[], T]) -> T:
        """Run `work` in a transaction that is on disk when this returns.

        Every append comes through here, so the locking is written inline and not with the slower context managers.
        """
        db = self.connection
        with self._thread_lock:
            try:
                self._write_lock.acquire()
                try:
                    db.execute("begin immediate")
                    self.is_unchanged = db.data_version() == self._committed_version
                    self.was_rolled_back = self._committed_version is None
                    self._committed_version = None  # stays unknown if this transaction fails
                    result = work()
                    db.execute("commit")
                    self._committed_version = db.data_version()
                    return result
                finally:
                    try:
                        if db.in_transaction:
                            db.execute("rollback")
                    finally:
                        self._write_lock.release()
            except (apsw.Error, OSError) as error:
                raise self._explain(error) from error

    def copy_to(self, path: Path) -> None:
        """Copy the database as of one moment, while others go on writing."""
        with self.reading():
            self.connection.execute("vacuum into ?", (str(path),))

    def check_pages(self) -> None:
        """Raise LogDamaged if any page is damaged, also one of an index or a table that the chain does not cover."""
        with self.reading():
            if (found := self.connection.execute("pragma integrity_check(1)").get) != "ok":
                raise apsw.CorruptError(str(found).splitlines()[-1])

    def scrub(self) -> None:
        """Rewrite the file and empty its WAL, so that neither keeps a byte of a deleted row. Writers wait meanwhile."""
        with self.reading(), self._locked():
            self.connection.execute("vacuum")
            if self.connection.execute("pragma wal_checkpoint(truncate)").get[0]:
                raise StorageError(f"Another program is reading {self.path}. Close it, and run this again.")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._write_lock.acquire()
        try:
            yield
        finally:
            self._write_lock.release()

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, apsw.CorruptError | apsw.NotADBError | UnicodeDecodeError):
            return LogDamaged(f"{self.path} is damaged ({error}). {HOW_TO_SALVAGE}")
        if isinstance(error, apsw.BusyError):
            return StorageError(f"{self.path} is locked by another program. Close that program, and try again.")
        if isinstance(error, apsw.FullError | apsw.IOError | apsw.CantOpenError | apsw.ReadOnlyError | OSError):
            return StorageError(
                f"Cannot write {self.path}: the disk is full or not writable ({error})."
                " Free some space and try again; nothing stored is lost."
            )
        return error

    def close(self) -> None:
        with self._thread_lock:
            self.connection.close()
            self._write_lock.close()
