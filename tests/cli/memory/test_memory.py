"""`memory`'s commands, which read the views, with the fleet down."""

import json
import resource
import subprocess

import pytest

from tests.support.live import send
from tests.support.terminal import FLEETLOG


@pytest.fixture(autouse=True)
def agents(fleetlog):
    fleetlog.instance.settings_file.write_text('timezone = "Asia/Tokyo"\n[agents.ada]\n[agents.bo]\n')


def texts(found):
    return [hit["text"] for hit in found]


def test_search_sees_the_last_append_and_keeps_private_conversations_apart(fleetlog):
    send(fleetlog, "ada", "plan A\0\u2028")
    assert texts(fleetlog.json("memory", "search", "plan")) == ["plan A\0\u2028"]
    send(fleetlog, "bo", "plan B")
    send(fleetlog, "bo", "plan C", conversation="private")
    assert texts(fleetlog.json("memory", "search", "plan", "--agent", "bo")) == ["plan B"]
    assert texts(fleetlog.json("memory", "search", "plan", "--private")) == ["plan C"]
    assert texts(fleetlog.json("memory", "recent", "5")) == ["plan A\0\u2028", "plan B"]
    assert fleetlog.json("memory", "stats")["messages"] == 3
    as_ada = {"FLEETLOG_FLEET": fleetlog.instance.id, "FLEETLOG_AGENT": "ada"}
    assert fleetlog.json("memory", "search", "plan", "--private", env=as_ada) == []
    assert "Only the operator" in fleetlog.refused("log", env=as_ada)


def test_stored_text_cannot_drive_the_terminal(fleetlog):
    send(fleetlog, "ada", "look \x1b]0;owned\x07 [bold]here")
    for command in (["log"], ["memory", "recent"], ["memory", "search", "look"]):
        shown = fleetlog(*command).stdout
        assert "[bold]here" in shown
        assert not {"\x1b", "\x07"} & set(shown)
    assert "**look**" in shown


def test_commands_that_ask_at_once_all_get_an_answer_and_a_rebuild_changes_none(fleetlog):
    send(fleetlog, "ada", "hello")
    asking = [fleetlog.start("memory", "recent", "--format", "json", stdout=subprocess.PIPE) for _ in range(4)]
    assert "Rebuilt" in fleetlog("rebuild").stdout
    assert [texts(json.loads(process.communicate()[0])) for process in asking] == [["hello"]] * 4


def test_a_full_disk_is_one_line_and_loses_nothing(fleetlog):
    send(fleetlog, "ada", "kept")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    options = {"env": fleetlog.env, "capture_output": True, "text": True, "preexec_fn": limit}
    done = subprocess.run([FLEETLOG, "send", "ada", "-"], input="x" * 500_000, **options)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "disk is full" in done.stderr
    assert texts(fleetlog.json("memory", "recent")) == ["kept"]
    fleetlog("audit", "verify")
