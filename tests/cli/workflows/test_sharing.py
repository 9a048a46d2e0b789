"""Commands that run side by side."""

import signal
from contextlib import contextmanager
from threading import Event, Thread

import pytest

from fleetlog.cli.workflows import sharing
from fleetlog.events.errors import Refused


def test_one_command_at_a_time_works_a_project(fleetlog):
    with fleetlog.caller() as caller:
        refusal = pytest.raises(Refused, match="Another `fleetlog run`")
        with sharing.plan_lock(caller, "/shop"), sharing.plan_lock(caller, "/blog"), refusal:
            sharing.plan_lock(caller, "/shop").__enter__()
        with sharing.plan_lock(caller, "/shop"):
            pass


def test_the_command_that_started_the_fleet_leaves_it_up_for_another(fleetlog, monkeypatch):
    story, has_joined, is_awaited = [], Event(), Event()

    @contextmanager
    def fleet_running(_caller, purpose):
        story.append(f"{purpose} begins")
        yield
        story.append(f"{purpose} ends")

    def second():
        with sharing.shared_fleet(caller, "second"):
            has_joined.set()
            is_awaited.wait(60)

    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(sharing, "fleet_running", fleet_running)
    monkeypatch.setattr(sharing, "note", lambda _: is_awaited.set())
    with fleetlog.caller() as caller:
        monkeypatch.setattr(caller.instance, "is_running", lambda: bool(story))
        with sharing.shared_fleet(caller, "first"):
            (thread := Thread(target=second)).start()
            has_joined.wait(60)
        thread.join()
    assert story == ["first begins", "second begins", "second ends", "first ends"]
