"""How a connector tells `status` and `doctor` how it is doing."""

from dataclasses import dataclass
from datetime import datetime

from fleetlog.actors.instance.health import ConnectorHealth, forget_health, write_health
from fleetlog.actors.operations.open_instance import OpenInstance


@dataclass
class ConnectorHealthReporter:
    """Publishes the health of a connector, or of one of its parts such as "linear/ada"."""

    fleet: OpenInstance
    name: str
    last_poll: datetime | None = None  # the last that went well
    problem: str | None = None  # as it was last reported

    def mark_polled(self) -> None:
        """Note that a poll has just gone well. The next report publishes that."""
        self.last_poll = self.fleet.now()

    def report(self, problem: str | None, stalls_at: datetime | None = None) -> None:
        """Publish what is wrong, or that nothing is. With no newer report by `stalls_at`, it counts as stalled."""
        self.problem = problem
        masked = self.fleet.log.masker.mask(problem) if problem else None
        health = ConnectorHealth(name=self.name, last_poll=self.last_poll, stalls_at=stalls_at, problem=masked)
        write_health(self.fleet.instance, health)

    def forget(self) -> None:
        """Withdraw this report, and those of its parts."""
        forget_health(self.fleet.instance, self.name)
