import shutil
import sqlite3
from contextlib import closing

import pytest

from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.chat.sessions import list_sessions
from fleetlog.actors.operations.memory import message_search
from fleetlog.actors.operations.migrate.agentforge import conversations
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.projections.scratch import scratch_database
from fleetlog.projections.tables import load
from tests.actors.operations.migrate.sources import BOT, GROUP, AgentForgeSource, contents, execute, migrate


def imported(caller):
    return [record.event for record in scan(caller.log, EventFilter(types=["message.imported"]))]


def texts(caller):
    return [read_string(caller.log, message.text) for message in imported(caller)]


def numbered(count, width=1):
    return [("tg-7", "2026-01-10 09:00:00", "user", f"{number:0{width}}", None) for number in range(count)]


def test_each_message_joins_the_conversation_that_goes_on_here(caller, forge):
    forge.write("bot/config.json", BOT | {"project_topics": {"42": {"label": "Dev", "agents": ["bo", "ada"]}}})
    seats = {
        (f"tg-{GROUP}-t12", None): ("bo", "main", False),
        (f"tg-{GROUP}-t12", "Ada"): ("ada", f"chat:{GROUP}:12", False),
        (f"tg-{GROUP}-t42", None): ("bo", "topic:dev", False),
        (f"tg-{GROUP}-t99", None): ("ada", f"chat:{GROUP}:99", False),
        ("tg-7", "bo"): ("bo", "private", True),
        ("tg-8-t3", None): ("ada", "private:8", True),
        ("api-channel-12", None): ("bo", "main", False),
        ("search-deep", "gone"): ("gone", "agentforge:search-deep", False),
    }
    forge.say_all((session, "2026-01-10 09:00:00", "user", "hi", agent) for session, agent in seats)
    migrate(caller, forge.root)
    assert [(each.agent, each.conversation, each.private) for each in imported(caller)] == list(seats.values())
    assert (caller.current_or_removed_agent("gone"), list(caller.settings.agents)) == ("gone", ["ada", "bo"])


def test_the_views_show_true_times_and_keep_private_messages_apart(fleetlog, caller, forge):
    fleetlog.command_agent("ada", "true")
    caller.refresh_settings()
    send_message(caller, SendOptions(agent="ada"), "today's invoice")
    forge.say("an old invoice", "2020-01-10 09:00:00")
    forge.say("it is paid", "2020-01-10 09:01:00", role="assistant")
    forge.say("a private invoice", "2020-07-10 09:00:00", "tg-7", agent="bo")
    migrate(caller, forge.root)
    recent = message_search.recent(caller, message_search.SearchScope(), 9)
    assert [each.text for each in recent] == ["an old invoice", "it is paid", "today's invoice"]
    assert (recent[1].role, recent[1].time.isoformat()) == ("assistant", "2020-01-10T14:01:00+00:00")
    with fleetlog.caller("ada") as ada:
        assert message_search.search(ada, "private", message_search.SearchScope(), 9) == []
        assert message_search.search(ada, "private", message_search.SearchScope(private=True), 9) == []
    assert len(message_search.search(caller, "invoice", message_search.SearchScope("bo", private=True), 9)) == 1
    main, private = list_sessions(caller, 9)
    assert (main.title, main.message_count) == ("today's invoice", 2)
    assert (private.id, private.updated_at.isoformat()) == ("bo@private", "2020-07-10T13:00:00+00:00")
    with scratch_database() as db:
        load(db, caller.log, ["messages"])
        assert db.value("select list(role order by time) from messages where year(time) = 2020 and not private") == [
            "user",
            "assistant",
        ]


def test_the_hour_that_comes_twice_is_told_by_the_order_of_rows(caller, forge):
    for at in ("2025-11-02 01:50:00", "2025-11-02 01:10:00", "2025-11-02 01:55:00", "2025-11-02T09:00:00Z"):
        forge.say("hi", at)
    migrate(caller, forge.root)
    assert [f"{each.occurred_at:%H:%M}" for each in imported(caller)] == ["05:50", "06:10", "06:55", "09:00"]


def test_a_bad_row_is_named_and_comes_once_it_is_fixed(caller, forge):
    forge.say("first", "soon")
    forge.say(b"caf\xe9")
    forge.say("third", role="robot")
    execute(forge.conversations, "alter table conversations drop column agent_name")
    report = migrate(caller, forge.root)
    assert [line.partition(", ")[2].partition(".")[0] for line in report.left_out] == [
        "message 1 has a timestamp that is no time",
        "message 3 has an unknown role",
    ]
    execute(forge.conversations, "update conversations set timestamp = '2026-01-01 08:00:00' where id = 1")
    migrate(caller, forge.root)
    assert texts(caller) == ["caf�", "first"]


def test_an_import_that_is_cut_off_goes_on_where_it_was(caller, forge, monkeypatch):
    def cut_off(done, _total):
        if done > 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(conversations, "BATCH_MESSAGES", 10)
    forge.say_all(numbered(35))
    with pytest.raises(KeyboardInterrupt):
        migrate(caller, forge.root, on_progress=cut_off)
    assert len(texts(caller)) == 20
    assert migrate(caller, forge.root).added == {"message": 15}
    assert texts(caller) == [str(number) for number in range(35)]


def test_a_log_holds_several_instances(caller, forge, tmp_path):
    other = AgentForgeSource(tmp_path / "other")
    forge.say("one")
    other.say("two", "2026-02-02 10:00:00")
    for root in (forge.root, other.root, forge.root):
        migrate(caller, root)
    assert texts(caller) == ["one", "two"]


def test_rows_that_are_only_in_the_wal_come_and_the_source_is_untouched(caller, forge, tmp_path):
    forge.say("checkpointed")
    with closing(sqlite3.connect(forge.conversations, isolation_level=None)) as live:
        live.execute("pragma journal_mode = wal")
        live.execute("insert into conversations values (2, 'tg-7', '2026-01-11 09:00:00', 'user', 'latest', null)")
        crashed = shutil.copytree(forge.root, tmp_path / "crashed")
    before = contents(crashed)
    migrate(caller, crashed)
    assert texts(caller) == ["checkpointed", "latest"]
    assert contents(crashed) == before
    assert not (caller.instance.data / "import.tmp").exists()


def test_a_damaged_page_is_named_and_the_rows_around_it_come(caller, forge):
    forge.say_all(numbered(100, width=400))
    with forge.conversations.open("r+b") as file:
        file.seek(5 * 4096)
        file.write(b"\xff" * 4096)
    [damage] = migrate(caller, forge.root).damaged
    assert damage.startswith(f"{forge.conversations} is damaged")
    found = list(map(int, texts(caller)))
    assert (found[0], found[-1]) == (0, 99)
    assert 85 < len(set(found)) == len(found) < 100


def test_a_file_that_is_no_database_does_not_stop_the_others(caller, forge):
    forge.write("data/agent_vault.db", "not a database, " * 100)
    forge.say("hello")
    [damage] = migrate(caller, forge.root).damaged
    assert damage.startswith(f"{forge.entries} is damaged")
    assert texts(caller) == ["hello"]
