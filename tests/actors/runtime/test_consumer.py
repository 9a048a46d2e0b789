"""The consumer loop, on the log's file and without Ray."""

import pytest

from fleetlog.actors.runtime.consumer import LONGEST_WAIT, EventConsumer
from fleetlog.events.control import FleetStarted, FleetStopped
from fleetlog.events.errors import StaleActorError
from fleetlog.events.log.protocol import AppendRequest, EventFilter, read_string


def test_a_replaced_consumer_cannot_write(log):
    zombie, successor = EventConsumer("agent/ada", log), EventConsumer("agent/ada", log)
    with pytest.raises(StaleActorError):
        zombie.append([FleetStopped()])
    with pytest.raises(StaleActorError):
        zombie.decide(lambda: [FleetStopped()])
    assert [record.seq for record in successor.append([FleetStopped()])] == [1]


def test_the_position_commits_with_the_output(log):
    log.append(AppendRequest([FleetStarted(release="1")] * 3, "test"))
    EventConsumer("agent/ada", log).append([FleetStopped()])
    assert log.begin("agent/ada").position == 3


def test_work_that_keeps_raising_is_set_aside_and_closed(log):
    consumer, tries = EventConsumer("agent/ada", log), []
    consumer.handle(7, lambda: tries.append(1) or 1 / 0, lambda problem: [FleetStopped()])
    aside, closed = log.read(EventFilter()).records
    assert (len(tries), aside.event.seq, closed.cause) == (3, 7, 7)
    assert "ZeroDivisionError" in read_string(log, aside.event.error)
    assert consumer.control.set_aside == [aside.event]


def test_an_unreadable_event_is_set_aside_once_and_hides_no_other(log):
    log.append(AppendRequest([FleetStarted(release="1"), FleetStarted(release="2")], "test"))
    log.database.connection.execute("update events set data = '{' where seq = 1")
    for _ in range(2):
        EventConsumer("agent/ada", log).step(lambda: LONGEST_WAIT)
    assert [record.event.seq for record in log.read(EventFilter(types=["event.set_aside"])).records] == [1]
