"""A temporary database for one query, which is filled from the log and thrown away."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

import duckdb
from msgspec.structs import replace

from fleetlog.events.log.protocol import EventFilter, EventLog, pages
from fleetlog.projections.store import CONFIG
from fleetlog.projections.view import ViewDatabase, ViewDefinition

_BATCH_EVENTS = 2000


@contextmanager
def scratch_database(within: str | None = None) -> Iterator[ViewDatabase]:
    """Open an empty in-memory database that spills to a temporary folder."""
    with (
        TemporaryDirectory(prefix="fleetlog-", dir=within) as spill,
        closing(duckdb.connect(config=CONFIG | {"temp_directory": spill})) as connection,
    ):
        connection.execute("set enable_progress_bar = false; set timezone = 'UTC'")
        yield ViewDatabase(connection)


def fill(db: ViewDatabase, log: EventLog, view: ViewDefinition, selection: EventFilter) -> None:
    """Create a view's tables, and fill them from the selected events."""
    db.execute(view.tables)
    for page in pages(log, replace(selection, limit=_BATCH_EVENTS)):
        view.update(db, log, page.records)
