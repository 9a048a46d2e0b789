import json
import stat
from zipfile import ZipFile

import pytest

from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.oauth import OAuthClientRegistered, OAuthTokenIssued
from fleetlog.events.telegram import ChatAddress, TelegramPostQueued
from fleetlog.events.text import Text
from tests.support.live import OBEDIENT, ask, closing, records, send, wait_for
from tests.support.servers.bot_api import GROUP, BotApi
from tests.support.terminal import Terminal


@pytest.fixture
def restored(tmp_path):
    with Terminal(tmp_path / "elsewhere") as terminal:
        yield terminal


def test_a_backup_of_a_running_fleet_comes_back_paused_and_holds_what_was_open(fleetlog, restored):
    fleetlog.script_agent("ada", OBEDIENT)
    fleetlog("task", "add", "Weekly", "--repeat", "weekly", "--due", "in 5d")
    fleetlog("vault", "write", "--content", "We chose tea.")
    fleetlog("up", "--detach")
    ask(fleetlog, "ada", "print('Answered.')")
    running = send(fleetlog, "ada", f"time.sleep(99 * ({str(fleetlog.root)!r} in os.getcwd())); print('Late.')")
    wait_for(fleetlog, "run.started", trigger=running)
    waiting = send(fleetlog, "ada", "print('Never.')")
    with fleetlog.caller() as caller:
        client = OAuthClientRegistered(client="c1", name=Text.of("A client"), redirects=(), secret=None)
        posts = [TelegramPostQueued(place=ChatAddress(GROUP), texts=(Text.of(text),)) for text in ("Wanted", "Stale")]
        *_, wanted, stale = (
            r.seq
            for r in caller.log.append(
                AppendRequest([client, OAuthTokenIssued(client="c1", token="0"), *posts], "operator")
            )
        )
    fleetlog("backup", file := fleetlog.folder / "fleet.zip")
    reads = [("vault", "list"), ("memory", "recent"), ("vault", "read", "Agents/ada/soul.md", "--at", running)]
    then = [fleetlog.json(*read) for read in reads], fleetlog.json("task", "list")[0]["due"]
    fleetlog("stop"), fleetlog("down")

    restored("restore", file, "--dir", restored.root)

    assert ([restored.json(*read) for read in reads], restored.json("task", "list")[0]["due"]) == then
    assert (restored.json("status")["paused"], restored.json("mcp", "clients")) == (True, [])
    assert restored.instance.env_file.read_text() != fleetlog.instance.env_file.read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (file, restored.instance.log_file)} == {0o600}
    assert [item["seq"] for item in restored.json("held")] == [running, waiting, wanted, stale]
    with BotApi() as telegram:
        telegram.connect(restored, "")
        restored("resume"), restored("up", "--detach"), restored("notify", "Fresh")
        assert ask(restored, "ada", "print('New.')") == "New."
        telegram.posted("Fresh")
        assert len(restored.json("held")) == 4
        restored("held", "drop", waiting, stale), restored("held", "release")
        telegram.posted("Wanted")
        assert [closing(restored, seq).type for seq in (running, waiting)] == ["message.replied", "message.failed"]
        assert [r.event.message for r in records(restored, "telegram.sent") if r.event.post == stale] == [None]

    restored("task", "update", 1, "--due", "", "--notes", "print('TASK_DONE')")
    assert wait_for(restored, "run.started", task="T-1").workdir == str(restored.root / "work/ada")
    assert restored.json("audit", "verify")["ok"]


def test_a_linear_write_that_was_open_is_held(fleetlog, restored, linear):
    fleetlog.command_agent("ada", "cat")
    linear.connect(fleetlog, "ada")
    issue = linear.add(state="In Progress")
    linear.before = lambda operation, _: (500, {}) if operation == "Update" else None
    fleetlog.refused("linear", "ship", "OPS-1", "--agent", "ada")
    linear.before = lambda *_: None
    fleetlog("backup", file := fleetlog.folder / "fleet.zip", "--with-env")
    restored("restore", file, "--dir", restored.root)
    restored("linear", "retry", "OPS-1", exit=None)
    assert ([item["kind"] for item in restored.json("held")], issue["state"]["name"]) == (["linear"], "In Progress")
    restored("held", "release"), restored("linear", "retry", "OPS-1")
    assert issue["state"]["name"] == "To deploy"


def test_a_damaged_or_foreign_backup_is_refused_before_anything_is_written(fleetlog, tmp_path):
    fleetlog("task", "add", "Water the aardvark")
    fleetlog("backup", good := tmp_path / "good.zip")
    with ZipFile(good) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest, whole = json.loads(members["fleetlog-backup.json"]), good.read_bytes()

    def listing(**changes):
        return {"fleetlog-backup.json": json.dumps(manifest | changes)}

    cases = [
        (whole[: len(whole) // 2], "damaged"),
        (whole[:200] + bytes(50) + whole[250:], "damaged"),
        (b"", "no Fleetlog backup"),
        ({"a.txt": "Another program's."}, "no Fleetlog backup"),
        (members | listing(format=999), "newer"),
        (members | listing(head="1" * 64), "cut short or rewritten"),
        (members | {"vault/../../x.md": "x"} | listing(files=["vault/../../x.md"]), "it names"),
        (members | {"data/log.db": members["data/log.db"].replace(b"aardvark", b"antelope")}, "altered"),
        ({name: body for name, body in members.items() if name != "vault/Agents/_team/CLAUDE.md"}, "damaged"),
    ]
    (place := tmp_path / "place").mkdir()
    for content, cause in cases:
        (bad := tmp_path / "bad.zip").write_bytes(content if isinstance(content, bytes) else b"")
        if isinstance(content, dict):
            with ZipFile(bad, "w") as archive:
                for name, body in content.items():
                    archive.writestr(name, body)
        assert cause in fleetlog.refused("restore", bad, "--dir", place / "new/fleet")
        assert list(place.iterdir()) == []
    assert "not an empty folder" in fleetlog.refused("restore", good, "--dir", fleetlog.root)
    assert "no backup" in fleetlog.refused("backup", fleetlog.instance.settings_file)
    fleetlog("backup", good), fleetlog("restore", good, "--dir", place)
    assert fleetlog.json("--root", place, "task", "list")[0]["title"] == "Water the aardvark"
