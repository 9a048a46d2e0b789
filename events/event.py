"""What all events share, and the record that the log wraps around each."""

from datetime import datetime

from msgspec import Struct


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """A fact. Stored events must always load: add fields with defaults, and never change a default."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def stream(self) -> str:
        raise NotImplementedError


class UnreadableEvent(Event, frozen=True, tag="unreadable"):
    """Stands in for stored bytes that do not decode, so that one damaged row hides no other. Never appended."""

    error: str


class Record(Struct, frozen=True, gc=False):
    seq: int
    time: datetime
    stream: str
    version: int
    by: str
    cause: int | None
    event: Event


def agent_stream(agent: str) -> str:
    return f"agent/{agent}"


def run_stream(run: str) -> str:
    return f"run/{run}"


class AgentEvent(Event, frozen=True):
    agent: str

    @property
    def stream(self) -> str:
        return agent_stream(self.agent)
