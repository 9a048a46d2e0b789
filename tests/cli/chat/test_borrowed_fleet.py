"""Commands that share a fleet which was down."""

from subprocess import PIPE
from types import SimpleNamespace

import pytest

from fleetlog.actors.operations.fleet import borrowing, lifecycle
from fleetlog.cli.context import fleet_running


def test_three_chats_at_once_are_all_answered_by_one_fleet(fleetlog):
    fleetlog.script_agent("ada", "print('hello')")
    chats = [fleetlog.start("chat", "ada", word, stdout=PIPE, stderr=PIPE) for word in ("one", "two", "three")]
    assert [(chat.communicate()[0], chat.returncode) for chat in chats] == [(b"hello\n", 0)] * 3
    assert (len(fleetlog.events("--type", "fleet.started")), fleetlog.instance.is_running()) == (1, False)


@pytest.mark.parametrize(("restarted_by_hand", "left"), [(False, []), (True, [8])])
def test_the_last_to_leave_stops_only_the_fleet_that_a_command_started(fleetlog, monkeypatch, restarted_by_hand, left):
    pids = []
    monkeypatch.setattr(lifecycle, "start_detached", lambda _: pids.append(7) or 7)
    monkeypatch.setattr(lifecycle, "shut_down", lambda _: pids.clear())
    monkeypatch.setattr(borrowing, "supervisor_process", lambda _: SimpleNamespace(pid=pids[0]))
    with fleetlog.caller() as caller:
        monkeypatch.setattr(caller.instance, "is_running", lambda: bool(pids))
        first = fleet_running(caller, "first")
        first.__enter__()
        with fleet_running(caller, "second"):
            first.__exit__(None, None, None)
            assert pids == [7]
            if restarted_by_hand:
                pids[0] = 8
    assert pids == left
