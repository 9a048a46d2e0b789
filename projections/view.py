"""What a view is made of: tables, an update, and typed queries."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from fleetlog.events.control import TextErased
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import EventLog

if TYPE_CHECKING:  # a command whose query the projector answers never loads DuckDB
    from duckdb import DuckDBPyConnection

A = TypeVar("A")


class ViewDatabase:
    """A DuckDB connection with the helpers that views use. Every time in it is UTC."""

    def __init__(self, connection: "DuckDBPyConnection") -> None:
        self.connection = connection
        self._shapes: dict[str, str] = {}

    def execute(self, sql: str, values: Mapping[str, object] | None = None) -> None:
        self.connection.execute(sql, _naive(values))

    def value(self, sql: str, values: Mapping[str, object] | None = None) -> Any:
        """Return the first cell of a query's first row."""
        return self.connection.execute(sql, _naive(values)).fetchall()[0][0]

    def select(self, kind: type[A], sql: str, values: Mapping[str, object] | None = None) -> list[A]:
        """Return a query's rows, each converted to `kind` by column name."""
        result = self.connection.execute(sql, _naive(values))
        names = [column[0] for column in result.description]
        return [
            msgspec.convert({name: _aware(cell) for name, cell in zip(names, row, strict=True)}, kind)
            for row in result.fetchall()
        ]

    def insert(self, table: str, rows: Sequence[Mapping[str, object]]) -> None:
        """Insert rows as one JSON document, which loads a hundred times faster than a statement for each."""
        if not rows:
            return
        if table not in self._shapes:
            columns = self.connection.execute(f"describe {table}").fetchall()
            self._shapes[table] = msgspec.json.encode([{name: kind for name, kind, *_ in columns}]).decode()
        # Without the subquery, the planner would parse the document as a constant, which takes three times as long.
        sql = f"""
            insert into {table} select unnest(from_json_strict(document, '{self._shapes[table]}'), max_depth := 2)
            from (select ? as document)
        """
        self.connection.execute(sql, [msgspec.json.encode(rows).decode()])


class ViewDefinition(Struct, frozen=True):
    """A projection of the log: the SQL that creates its tables, and the function that adds records to them."""

    tables: str
    update: Callable[[ViewDatabase, EventLog, Sequence[Record]], None]
    settle: Callable[[ViewDatabase], None] = lambda _: None  # upkeep that can wait until the view has caught up


class ViewQuery(Struct, Generic[A], frozen=True, tag=True):
    """The base of queries on the views. `A` is the type of the answer."""

    def answer(self, db: ViewDatabase) -> A:
        raise NotImplementedError


def erased_rows(records: Sequence[Record]) -> list[int]:
    """Return the rows of the texts that these records erase."""
    return [record.event.row for record in records if isinstance(record.event, TextErased)]


def _naive(values: Mapping[str, object] | None) -> dict[str, object]:
    return {
        name: value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value
        for name, value in (values or {}).items()
    }


def _aware(cell: object) -> object:
    return cell.replace(tzinfo=UTC) if isinstance(cell, datetime) else cell
