import subprocess
import sys
from datetime import timedelta
from random import Random

import apsw
import pytest

from fleetlog.events.control import FleetPaused, TextErased
from fleetlog.events.errors import Refused, StaleActorError, StorageError, VersionConflict
from fleetlog.events.event import UnreadableEvent
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest, ConsumerPosition, EventFilter, read_string, scan
from fleetlog.events.log.verify import verify
from fleetlog.events.text import Text
from tests.support.given import MINUTE, NOON, message


def append(log, *events, **options):
    return log.append(AppendRequest(events, "operator", **options))


def sql(log, statement):
    return log.database.connection.execute(statement).get


def test_an_append_spans_streams_and_each_counts_its_own_version(log):
    append(log, message("one"))
    records = append(log, message("two"), FleetPaused(), message("three", agent="bo"), cause=1)
    assert [(r.seq, r.stream, r.version, r.by, r.cause) for r in records] == [
        (2, "agent/ada", 2, "operator", 1),
        (3, "control", 1, "operator", 1),
        (4, "agent/bo", 1, "operator", 1),
    ]
    assert list(scan(log, EventFilter(after=1, limit=1))) == records
    assert [r.seq for r in scan(log, EventFilter(streams=["agent/ada"], until=3, limit=1))] == [1, 2]


def test_an_append_that_fails_half_way_stores_nothing(log):
    with pytest.raises(ValueError, match="conversation"):
        append(log, message("good"), message("bad", conversation=7))
    assert (log.head_seq(), sql(log, "select count(*) from texts")) == (0, 0)


def test_a_decision_on_a_stream_that_has_moved_is_refused(log):
    append(log, FleetPaused())
    with pytest.raises(VersionConflict):
        append(log, message("late"), expect={"control": 0})
    assert append(log, message("in time"), expect={"control": 1, "agent/ada": 0})[0].seq == 2


def test_a_repeated_key_returns_the_first_result(log):
    first = append(log, message("one"), message("two"), key="k", expect={"agent/ada": 0})
    assert append(log, message("other"), key="k", expect={"agent/ada": 0}) == first
    assert log.head_seq() == 2


def test_a_position_commits_with_its_output_and_a_replaced_consumer_cannot_write(log):
    old = log.begin("ada")
    append(log, message("one"), progress=ConsumerPosition("ada", old.epoch, 7))
    assert log.begin("ada") == ConsumerPosition("ada", old.epoch + 1, 7)
    with pytest.raises(StaleActorError):
        append(log, message("two"), progress=ConsumerPosition("ada", old.epoch, 8))
    assert log.head_seq() == 1


def test_one_refusal_in_a_group_spares_the_rest(log):
    appends = [
        AppendRequest([message("a")], "x"),
        AppendRequest([message("b")], "x", expect={"control": 9}),
        AppendRequest([message("c")], "x"),
    ]
    first, refused, last = log.append_each(appends)
    assert (first[0].seq, type(refused), last[0].seq) == (1, VersionConflict, 2)


def test_a_small_step_back_is_smoothed_over_and_a_time_resolves_to_a_seq(log):
    for time in (NOON, NOON - MINUTE, NOON + MINUTE):
        log.clock = lambda time=time: time
        append(log, FleetPaused())
    assert [record.time for record in scan(log, EventFilter())] == [NOON, NOON, NOON + MINUTE]
    assert [log.seq_at(NOON + timedelta(seconds=s)) for s in (-1, 0, 59, 60)] == [0, 2, 2, 3]


def test_equal_texts_are_stored_once(log, tmp_path):
    first, second = append(log, message("a regrettable remark"), message("a regrettable remark", agent="bo"))
    assert first.event.text == second.event.text


@pytest.mark.parametrize("seed", range(5))
def test_equal_texts_are_stored_once_across_batches_writers_refusals_and_erasures(log, monkeypatch, seed):
    monkeypatch.setattr("fleetlog.events.log.text_index.BATCH_TEXTS", 8)
    random, stored = Random(seed), {}
    with SqliteEventLog(log.database.path) as other:
        for _ in range(400):
            writer, said = random.choice((log, log, other)), f"remark {random.randrange(150)}"
            refused = AppendRequest([message(said)], "two\nlines")
            match random.randrange(8):
                case 0:
                    with pytest.raises(ValueError, match="line breaks"):
                        writer.append(refused)
                case 1:
                    writer.append_each([refused])
                case 2 if said in stored:
                    append(writer, TextErased(row=stored.pop(said).id))
                case _:
                    [record] = append(writer, message(said))
                    assert stored.setdefault(said, record.event.text) == record.event.text
    assert dict(log.all_texts()) == {text.id: said.encode() for said, text in stored.items()}
    assert sql(log, "select count(*) from text_index where id not in (select id from texts)") == 0
    assert verify(log).fault is None


def test_texts_that_are_read_together_keep_their_order_with_none_for_an_erased_one(log):
    one, two, three = (record.event.text for record in append(log, message("one"), message("two"), message("three")))
    append(log, TextErased(row=two.id))
    assert log.bodies([three, Text.of("new"), two, one, three]) == [b"three", b"new", None, b"one", b"three"]


def test_erasure_leaves_no_byte_and_a_sound_chain(log, tmp_path):
    first, second = append(log, message("a regrettable remark"), message("a regrettable remark", agent="bo"))
    append(log, TextErased(row=first.event.text.id))
    assert read_string(log, second.event.text) == "[erased]"
    assert (verify(log).fault, verify(log).erased_texts) == (None, 1)
    sql(log, "pragma wal_checkpoint(truncate)")
    assert not [file for file in tmp_path.iterdir() if b"regrettable" in file.read_bytes()]


@pytest.mark.parametrize("form", ['s3cret/"key"+é', "s3cret%2F%22key%22%2B%C3%A9", 's3cret/\\"key\\"+\\u00e9'])
def test_a_known_secret_is_masked_as_it_is_in_a_url_and_in_json(log, form):
    log.masker.learn(['s3cret/"key"+é'])
    assert read_string(log, append(log, message(f"it is {form}!"))[0].event.text) == "it is [secret]!"


@pytest.mark.parametrize(
    ("tampering", "seq", "cause"),
    [
        ("update events set by = 'someone' where seq = 2", 2, "altered"),
        ("update events set time = time + 1 where seq = 3", 3, "altered"),
        ("delete from events where seq = 2", 2, "missing"),
        ("update texts set body = 'TWO' where id = 2", 2, "text of event 2 was altered"),
        ("delete from texts where id = 1", 1, "no event records its erasure"),
        ("delete from events where seq = 3", None, "cut short"),
    ],
)
def test_verify_names_the_first_fault(log, tampering, seq, cause):
    append(log, message("one"), message("two"), message("three"))
    head = verify(log).head
    assert verify(log, head).fault is None
    sql(log, tampering)
    found = verify(log, head)
    assert found.fault_seq == seq
    assert cause in found.fault


def test_a_damaged_event_hides_no_other(log):
    append(log, message("one"), message("two"))
    sql(log, "update events set data = '{' where seq = 1")
    assert [isinstance(record.event, UnreadableEvent) for record in scan(log, EventFilter())] == [True, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [("pragma user_version = 999", "newer Fleetlog"), ("pragma application_id = 1", "not a Fleetlog")],
)
def test_a_file_that_is_not_this_releases_is_refused_untouched(tmp_path, change, cause):
    SqliteEventLog(path := tmp_path / "other.db").close()
    other = apsw.Connection(str(path))
    other.execute(change)
    other.close()
    before = path.read_bytes()
    with pytest.raises(Refused, match=cause):
        SqliteEventLog(path)
    assert path.read_bytes() == before


def test_a_full_disk_refuses_the_append_and_loses_nothing(log):
    append(log, message("kept"))
    sql(log, "pragma max_page_count = 1")
    with pytest.raises(StorageError, match="disk is full"):
        append(log, message("x" * 100_000))
    sql(log, "pragma max_page_count = 1000")
    assert (append(log, message("later"))[0].seq, verify(log).fault) == (2, None)


WRITER = """
import sys, pathlib
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from tests.support.given import message
log = SqliteEventLog(pathlib.Path(sys.argv[1]))
while True:
    print(log.append(AppendRequest([message("first"), message("second")], sys.argv[2]))[0].seq, flush=True)
"""


def test_writers_killed_mid_append_lose_nothing_that_was_acknowledged(tmp_path, pytestconfig):
    path, acknowledged = tmp_path / "raced.db", {}
    command, options = [sys.executable, "-c", WRITER, path], {"stdout": subprocess.PIPE, "cwd": pytestconfig.rootpath}
    writers = {name: subprocess.Popen([*command, name], **options) for name in "abcd"}
    for name, writer in writers.items():
        acknowledged |= {int(writer.stdout.readline()): name for _ in range(100)}
    for writer in writers.values():
        writer.kill()
        writer.communicate()
    with SqliteEventLog(path) as log:
        authors = {record.seq: record.by for record in scan(log, EventFilter())}
        assert verify(log).fault is None
    assert len(acknowledged) == 400
    assert all(authors[seq] == authors[seq + 1] == name for seq, name in acknowledged.items())
    assert len(authors) % 2 == 0
