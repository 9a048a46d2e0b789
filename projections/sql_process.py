"""The process that runs a user's SQL query: `python -m` with a request on stdin, and a line of JSON for each row.

It gets copies of the tables that it names, so whatever it did to them, it would change nothing that is kept.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Timer
from typing import Any

import duckdb
import msgspec

from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.projections.requests import TIMEOUT_EXIT_CODE
from fleetlog.projections.scratch import scratch_database
from fleetlog.projections.tables import TABLES, load
from fleetlog.projections.view import ViewDatabase

_LOCKED = "set enable_external_access = false; set lock_configuration = true"
_GRACE_S = 2


def answer(
    db: ViewDatabase, log: SqliteEventLog, query: str, on_start: Callable[[], None] = lambda: None
) -> Iterator[Any]:
    """Run a user's query, and yield the column names and then each row as a list."""
    connection = db.connection
    words = set(re.findall(r"\w+", query.lower()))
    lists_tables = words & {"show", "information_schema"} and words & {"tables", "columns"}
    load(db, log, TABLES.keys() if lists_tables else TABLES.keys() & words)
    connection.execute(_LOCKED)
    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        hint = " A pivot needs its values listed, as in: on outcome in ('ok', 'crash')." if "pivot" in words else ""
        raise Refused(f"`sql` only reads, and takes one statement. Give one select.{hint}")
    on_start()
    relation = connection.sql(query)
    yield relation.columns
    cells = (_as_json(number, str(kind)) for number, kind in enumerate(relation.types, 1))
    result = relation.select(f"json_array({', '.join(cells)})")
    yield from (json.loads(row, parse_constant=lambda _: None) for (row,) in result.iter_rows())


def _as_json(column: int, kind: str) -> str:
    if kind.startswith("TIMESTAMP"):
        return f"strftime(#{column}::timestamp, '%Y-%m-%dT%H:%M:%S.%fZ')"
    return f"#{column}"


def _error_message(error: duckdb.Error) -> str:
    cause = str(error).partition("\n")[0].rstrip("!.")
    if isinstance(error, duckdb.PermissionException):
        return "`sql` cannot reach files or the network. Read its tables: " + ", ".join(TABLES) + "."
    if missing := re.search(r"Table with name \"?(\w+)", cause):
        return f"There is no table {missing[1]}.{did_you_mean(missing[1], TABLES)} There are: {', '.join(TABLES)}."
    hint = re.search(r"(Candidate bindings|Did you mean).*", str(error))
    return f"{cause}.{f' {hint[0]}' if hint else ''}"


def _start_timeout(db: ViewDatabase, limit_s: float) -> None:
    """Interrupt the query after a time limit, and exit soon after if it ignores the interrupt."""
    for timer in (Timer(limit_s, db.connection.interrupt), Timer(limit_s + _GRACE_S, os._exit, (TIMEOUT_EXIT_CODE,))):
        timer.daemon = True
        timer.start()


def main() -> int:
    path, spill, query, limit_s = msgspec.json.decode(sys.stdin.buffer.read())
    try:
        with SqliteEventLog(Path(path)) as log, scratch_database(spill) as db:
            lines = answer(db, log, query, lambda: _start_timeout(db, limit_s))
            sys.stdout.buffer.writelines(msgspec.json.encode(line) + b"\n" for line in lines)
    except duckdb.InterruptException:
        return TIMEOUT_EXIT_CODE
    except (duckdb.Error, Refused) as error:
        print(_error_message(error) if isinstance(error, duckdb.Error) else error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
