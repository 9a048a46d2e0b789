"""The log as one Parquet file, with texts in place."""

from pathlib import Path

import duckdb

from fleetlog.events.errors import StorageError
from fleetlog.events.log.protocol import EventLog
from fleetlog.projections.scratch import scratch_database
from fleetlog.projections.tables import load


def write_parquet(log: EventLog, path: Path) -> None:
    try:
        with scratch_database() as db:
            load(db, log, ["events"])
            sql = "copy (from events order by seq) to $path (format parquet, use_tmp_file false)"
            db.execute(sql, {"path": str(path)})
    except duckdb.Error as error:
        raise StorageError(f"Cannot write {path}: {str(error).splitlines()[0]}. Check the disk's space.") from error
