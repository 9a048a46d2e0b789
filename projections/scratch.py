"""A database for one question, which is filled from the log and thrown away."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

import duckdb
from msgspec.structs import replace

from fleetlog.events.log.protocol import Log, Selection, pages
from fleetlog.projections.store import CONFIG
from fleetlog.projections.view import Database, View

_BATCH_EVENTS = 2000


@contextmanager
def scratch(within: str | None = None) -> Iterator[Database]:
    with (
        TemporaryDirectory(prefix="fleetlog-", dir=within) as spill,
        closing(duckdb.connect(config=CONFIG | {"temp_directory": spill})) as connection,
    ):
        connection.execute("set enable_progress_bar = false; set timezone = 'UTC'")
        yield Database(connection)


def fill(db: Database, log: Log, view: View, selection: Selection) -> None:
    db.execute(view.tables)
    for page in pages(log, replace(selection, limit=_BATCH_EVENTS)):
        view.update(db, log, page.records)
