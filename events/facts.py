"""Fact events: what agents have learnt. A fact is never overwritten: a newer one supersedes it."""

from datetime import datetime

from fleetlog.events.event import Event
from fleetlog.events.text import Text

FACTS = "facts"


class FactEvent(Event, frozen=True):
    """The base of events about one fact."""

    fact: str

    @property
    def stream(self) -> str:
        return FACTS


class FactWritten(FactEvent, frozen=True, kw_only=True, tag="fact.written"):
    """A new fact, which may supersede an older one."""

    agent: str | None  # None for a fact of the whole team
    category: str
    title: Text
    content: Text
    tags: tuple[str, ...] = ()
    supersedes: str | None = None
    source: Text | None = None
    task: str | None = None
    occurred_at: datetime | None = None  # the original time of an imported fact


class FactRetracted(FactEvent, frozen=True, kw_only=True, tag="fact.retracted"):
    """The withdrawal of a wrong fact. The fact that it superseded holds again."""

    restores: str | None = None
