"""Snapshots and views are dropped when the code that made them changes, tried on a copy of the source."""

import shutil
import subprocess
import sys

import fleetlog.events
import fleetlog.projections
from fleetlog.events.log.folds import SNAPSHOT_EVERY, fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.projections.store import ViewStore
from tests.support.given import message

PROBE = f"""
from pathlib import Path
from {fold.__module__} import fold
from {Inbox.__module__} import Inbox
from {ViewStore.__module__} import SqliteEventLog, ViewStore

log, starts = SqliteEventLog(Path("log.db")), []
read = log.read
log.read = lambda selection: starts.append(selection.after) or read(selection)
fold(log, Inbox("ada"))
views = ViewStore(Path("views.duckdb"), log)
print(*["snapshot"] * bool(starts[0]), *["views"] * bool(views.position))
views.advance()
views.close()
"""


def test_a_change_to_any_file_in_a_sub_folder_drops_what_was_made_before(log, tmp_path):
    for package in (fleetlog.events, fleetlog.projections):
        shutil.copytree(package.__path__[0], tmp_path / package.__name__.replace(".", "/"))
    log.append(AppendRequest([message(f"number {n}") for n in range(SNAPSHOT_EVERY)], "operator"))

    def kept_after_writing(name, content):
        (file := tmp_path / "fleetlog" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        return subprocess.check_output([sys.executable, "-c", PROBE], cwd=tmp_path, text=True).split()

    assert kept_after_writing("events/rules/deep/fold.py", "LIMIT = 1") == []
    assert kept_after_writing("events/rules/deep/__pycache__/fold.pyc", "") == ["snapshot", "views"]
    assert kept_after_writing("events/rules/deep/fold.py", "LIMIT = 2") == []
    assert kept_after_writing("projections/deep/tables.sql", "select 1") == ["snapshot"]
