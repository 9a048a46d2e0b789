"""States folded from events, for the tests of rules."""

from datetime import UTC, datetime, timedelta

from fleetlog.events.event import Record
from fleetlog.events.messages import MessageReceived
from fleetlog.events.text import Text

NOON = datetime(2027, 1, 13, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)


def message(text, agent="ada", conversation="main", **fields):
    return MessageReceived(agent=agent, text=Text.of(text), conversation=conversation, **fields)


class Story:
    """Feeds events to states, numbering them from 1."""

    def __init__(self, *states):
        self.states = states
        self.seq = 0
        self.now = NOON

    def __call__(self, *events, by="operator"):
        for event in events:
            self.seq += 1
            for state in self.states:
                if event.stream in state.streams:
                    state.apply(Record(self.seq, self.now, event.stream, self.seq, by, None, event))
        return list(events)
