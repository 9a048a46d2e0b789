"""A log's format rises with the first append of a newer release, and no sooner."""

import json
from zipfile import ZipFile

import pytest

from fleetlog.actors.operations.audit.backup_files import LOG, MANIFEST
from fleetlog.events.errors import Refused, VersionConflict
from fleetlog.events.log.database import FORMAT
from fleetlog.events.log.export import export_jsonl, verify_export
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.log.verify import verify
from tests.formats.fixtures import FOLDER
from tests.support.given import message


@pytest.fixture
def old(tmp_path):
    with ZipFile(FOLDER / "1.zip") as archive, SqliteEventLog(tmp_path / archive.extract(LOG, tmp_path)) as log:
        yield log


def test_reading_and_refused_appends_leave_the_format_alone(old):
    assert verify(old).fault is None
    old.save_snapshot("any", b"{}")
    old.append(AppendRequest([], "operator", progress=old.begin("reader")))
    with pytest.raises(VersionConflict):
        old.append_all(
            [AppendRequest([message("a")], "operator"), AppendRequest([message("b")], "operator", expect={"board": 0})]
        )
    [refused] = old.append_each([AppendRequest([message("a")], "two\nlines")])
    assert isinstance(refused, ValueError)
    assert old.database.format == 1


def test_the_first_append_raises_the_format_even_after_one_that_was_rolled_back(old):
    old.append_each([AppendRequest([message("a")], "two\nlines"), AppendRequest([message("b")], "operator")])
    with SqliteEventLog(old.database.path) as again:
        assert (again.database.format, verify(again).fault) == (FORMAT, None)


def test_the_first_append_drops_the_table_of_snapshots(old):
    tables = "select count(*) from sqlite_schema where name = 'snapshots'"
    assert old.database.connection.execute(tables).get == 1
    old.append(AppendRequest([message("a")], "operator"))
    assert old.database.connection.execute(tables).get == 0


def test_a_text_of_format_1_is_not_stored_again(old, monkeypatch):
    monkeypatch.setattr("fleetlog.events.log.text_index.BATCH_TEXTS", 8)
    texts = dict(old.all_texts())
    old.append(AppendRequest([message(body) for body in texts.values()], "operator"))
    assert dict(old.all_texts()) == texts
    assert len(texts) > 8


def test_an_open_log_takes_no_append_once_a_newer_release_has_raised_it(log):
    log.append(AppendRequest([message("a")], "operator"))
    with SqliteEventLog(log.database.path) as newer:
        newer.database.connection.pragma("user_version", FORMAT + 1)
    with pytest.raises(Refused, match="newer Fleetlog"):
        log.append(AppendRequest([message("b")], "operator"))
    assert (log.head_seq(), log.database.format) == (1, FORMAT + 1)


def test_an_export_states_its_format_and_a_newer_one_is_refused(old):
    assert verify_export(export_jsonl(old), None).fault is None
    old.append(AppendRequest([message("a")], "operator"))
    first, *rest = export_jsonl(old)
    assert verify_export([first, *rest], None).fault is None
    with pytest.raises(Refused, match="newer Fleetlog"):
        verify_export([first.replace(b'"format":%d' % FORMAT, b'"format":%d' % (FORMAT + 1)), *rest], None)


def test_a_backup_states_the_format_of_its_log(fleetlog, tmp_path):
    fleetlog("backup", tmp_path / "fleet.zip")
    with ZipFile(tmp_path / "fleet.zip") as archive, SqliteEventLog(tmp_path / archive.extract(LOG, tmp_path)) as log:
        assert json.loads(archive.read(MANIFEST))["format"] == log.database.format == FORMAT
