"""Who asks for an operation, and the instance that they ask it of."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.recorder import Recorder
from fleetlog.events.errors import Refused, StorageFailed, did_you_mean
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import fold
from fleetlog.events.log.masking import Masker
from fleetlog.events.rules.setup import Setup
from fleetlog.events.settings import Settings

OPERATOR = "operator"


@dataclass(frozen=True)
class Caller:
    instance: Instance
    log: LogFile
    recorder: Recorder
    agent: str | None = None  # set when the call comes from one of this agent's runs

    @property
    def by(self) -> str:
        return f"agent/{self.agent}" if self.agent else OPERATOR

    @property
    def settings(self) -> Settings:
        """The settings in force: fleet.toml or, while that is broken, the last good ones."""
        try:
            return self.recorder.record_settings()
        except StorageFailed:
            # A full disk must not stop anyone from reading.
            return fold(self.log, Setup()).settings

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    def now(self) -> datetime:
        return self.log.clock()

    def must_be_operator(self, action: str) -> None:
        if self.agent:
            raise Refused(f"Only the operator can {action}, and this call comes from a run of {self.agent}.")

    def known_agent(self, name: str) -> str:
        """The agent's name as the settings spell it."""
        agents = self.settings.agents
        if name.lower() in agents:
            return name.lower()
        if self.recorder.problem:
            raise Refused(self.recorder.problem)
        way_out = did_you_mean(name, agents) or " `fleetlog agent list` shows the agents; `agent create` adds one."
        raise Refused(f"There is no agent {name!r}.{way_out}")

    def past_agent(self, name: str) -> str:
        """As `known_agent`, for questions of history, which a removed agent still has."""
        return name.lower() if name.lower() in fold(self.log, Setup()).ever else self.known_agent(name)


@contextmanager
def open_caller(instance: Instance, agent: str | None = None) -> Iterator[Caller]:
    if not instance.exists():
        raise Refused(f"There is no Fleetlog instance in {instance.root}. Run `fleetlog init`, or pass --root DIR.")
    instance.check_runtime_folder()
    with instance.open_log(Masker()) as log:
        # A file does not say who edited it, and it is the operator's.
        caller = Caller(instance, log, Recorder(instance, log, os.environ, by=OPERATOR), agent)
        _ = caller.settings  # reading them teaches the log its secrets, which must come before any append
        yield caller
