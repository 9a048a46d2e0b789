"""A whole connector, which test_new_connector.py adds to a copy of the source. It records one fact."""

from collections.abc import Iterator
from datetime import timedelta

from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.connectors.shared.pauses import IDLE_PAUSE, STALLED_AFTER
from fleetlog.actors.connectors.shared.protocol import ConnectorSpec
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.findings import Check
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.facts import FactWritten
from fleetlog.events.text import Text


class ToyConnector:
    """Polls nothing, and complains while TOY_TOKEN is not the right one."""

    def __init__(self, caller: Caller, consumer: EventConsumer) -> None:
        self._caller = caller
        self._consumer = consumer
        self._health = ConnectorHealthReporter(caller, "toy")

    def act(self) -> timedelta | None:
        if self._consumer.control.stopping_since or not _is_configured(self._caller):
            self._health.forget()
            return None
        problem = None
        if (token := self._caller.recorder.secret("TOY_TOKEN")) == "the-right-toy-token":
            fact = FactWritten(fact="F-1", agent=None, category="note", title=Text.of("Toy"), content=Text.of("Hello"))
            self._consumer.record([fact], key="toy/hello")
            self._health.mark_polled()
        else:
            problem = f"The shop refuses {token}."
        self._health.report(problem, stalls_at=self._caller.now() + STALLED_AFTER)
        return IDLE_PAUSE


def _is_configured(fleet: OpenInstance) -> bool:
    return bool(fleet.recorder.secret("TOY_TOKEN"))


def _checks(caller: Caller) -> Iterator[tuple[str, Check]]:
    if _is_configured(caller):
        yield "toy", lambda: "It is wound up."


TOY = ConnectorSpec(name="toy", is_configured=_is_configured, create=ToyConnector, checks=_checks)
