"""What agents have learnt. A fact is never overwritten: a newer one supersedes it."""

from datetime import datetime

from fleetlog.events.event import Event
from fleetlog.events.text import Text

FACTS = "facts"


class FactEvent(Event, frozen=True):
    fact: str

    @property
    def stream(self) -> str:
        return FACTS


class FactWritten(FactEvent, frozen=True, kw_only=True, tag="fact.written"):
    agent: str | None  # None for one that is the whole team's
    category: str
    title: Text
    content: Text
    tags: tuple[str, ...] = ()
    supersedes: str | None = None
    source: Text | None = None
    task: str | None = None
    occurred_at: datetime | None = None  # of one that was imported


class FactRetracted(FactEvent, frozen=True, kw_only=True, tag="fact.retracted"):
    """It was wrong, and the fact that it superseded holds again."""

    restores: str | None = None
