"""Reading another program's SQLite file, through a copy.

Even a read-only connection writes to the -shm file, and an immutable one misses the rows that are still in the -wal.
"""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import apsw

from fleetlog.actors.instance.vault import stamp
from fleetlog.actors.operations.migrate.migration import DamagedImportSource

_PARTS = ("", "-wal", "-journal")
_COPY_TRIES = 5
_MAX_CONSECUTIVE_FAILURES = 20_000


@dataclass(frozen=True)
class SqliteCopy:
    """An open, private copy of another program's database."""

    file: Path  # the original
    connection: apsw.Connection

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.connection.execute("select name from pragma_table_info(?)", (table,))}

    def last_row(self, table: str) -> int:
        try:
            return self.connection.execute(f"select max(rowid) from {table}").get or 0
        except apsw.CorruptError:
            return 0

    def rows(self, table: str, needed: tuple[str, ...], optional: tuple[str, ...]) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's id and cells, with "" for a null.

        Damage is raised last, after the rows that lie beyond it.
        """
        present = self.columns(table)
        if lacking := [name for name in needed if name not in present]:
            raise DamagedImportSource(
                f"{self.file} has no table {table} with a column {lacking[0]}. Put the right file there."
            )
        # SQLite checks neither a column's type nor its encoding.
        cells = (f"coalesce(cast({name} as blob), x'')" if name in present else "x''" for name in (*needed, *optional))
        sql = f"select rowid, {', '.join(cells)} from {table} where rowid > ? order by rowid"
        after = -1
        failures = 0
        damage = None
        while failures < _MAX_CONSECUTIVE_FAILURES:
            try:
                for number, *row in self.connection.execute(sql, (after,)):
                    after, failures = max(after, number), 0
                    yield number, [cell.decode(errors="replace") for cell in row]
                break
            except apsw.CorruptError as error:
                after += 1
                failures += 1
                damage = error
        if damage:
            raise damage


@contextmanager
def open_copy(file: Path, scratch: Path) -> Iterator[SqliteCopy]:
    """Open a copy of a database, made in `scratch`. Raises DamagedImportSource for any error of SQLite's."""
    scratch.mkdir(mode=0o700)
    try:
        _copy(file, scratch / "copy")
        with closing(apsw.Connection(str(scratch / "copy"))) as connection:
            connection.pragma("journal_mode", "off")
            # The copy holds unmasked secrets. Without a name, it is gone even if this process is killed.
            shutil.rmtree(scratch)
            yield SqliteCopy(file, connection)
    except apsw.Error as error:
        raise DamagedImportSource(
            f"{file} is damaged ({error}). Put back a copy, or fix it with sqlite3's .recover, and run this again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _copy(file: Path, to: Path) -> None:
    parts = {Path(f"{file.resolve()}{suffix}"): Path(f"{to}{suffix}") for suffix in _PARTS}
    for _ in range(_COPY_TRIES):
        before = [stamp(part) for part in parts]
        for part, copy in parts.items():
            try:
                shutil.copyfile(part, copy)
            except FileNotFoundError:
                copy.unlink(missing_ok=True)
            except OSError as error:
                raise DamagedImportSource(
                    f"Cannot copy {part}: {error.strerror}. Fix that, and run this again."
                ) from None
        if before == [stamp(part) for part in parts]:
            return
    raise DamagedImportSource(f"{file} keeps changing. Stop the program that writes to it, and run this again.")
