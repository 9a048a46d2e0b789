"""Keeps the log lines of a fleet, and Ray's files, from filling a disk."""

import os
import shutil
from contextlib import suppress

from fleetlog.actors.instance.folder import Instance

MAX_LINES_BYTES = 10 * 2**20
WORKER_FILES_KEPT = 300


def trim_logs(instance: Instance) -> None:
    for file in (instance.output_file, instance.head_output_file):
        with suppress(OSError):
            if file.stat().st_size > MAX_LINES_BYTES:
                # Copy and truncate, since its writers hold it open in append mode.
                shutil.copyfile(file, f"{file}.1")
                os.truncate(file, 0)
    # Each actor process leaves three files, and Ray removes none.
    with suppress(OSError):
        files = list((instance.runtime / "ray/session_latest/logs").glob("*worker*"))
        if len(files) > WORKER_FILES_KEPT:
            for file in sorted(files, key=os.path.getmtime)[:-WORKER_FILES_KEPT]:
                file.unlink()
