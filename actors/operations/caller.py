"""Who asks for an operation, and the instance that they ask it of."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.recorder import ConfigRecorder
from fleetlog.events.errors import NotFound, Refused, StorageFailed, did_you_mean
from fleetlog.events.event import Event
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import fold
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.log.past import PastLog
from fleetlog.events.log.protocol import record_at
from fleetlog.events.messages import MessageReceived
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.settings import Settings

OPERATOR = "operator"


@dataclass(frozen=True)
class Caller:
    instance: Instance
    log: LogFile
    recorder: ConfigRecorder
    agent: str | None = None  # set when the call comes from one of this agent's runs
    run: str | None = None
    person: str | None = None  # such as "telegram/42", for someone on an allow-list who is not at the terminal
    cwd: Path | None = None  # of a client on this machine

    @property
    def is_past(self) -> bool:
        return isinstance(self.log, PastLog)

    @property
    def by(self) -> str:
        return f"agent/{self.agent}" if self.agent else self.person or OPERATOR

    @property
    def settings(self) -> Settings:
        """The settings in force: fleet.toml or, while that is broken, the last good ones."""
        if self.is_past:
            return self._settings_then
        try:
            return self.recorder.record_settings()
        except StorageFailed:
            # A full disk must not stop anyone from reading.
            return fold(self.log, SettingsState()).settings

    @cached_property
    def _settings_then(self) -> Settings:
        return fold(self.log, SettingsState()).settings

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    def now(self) -> datetime:
        return self.log.clock()

    @property
    def trigger(self) -> Event | None:
        """The message or job that the calling run serves."""
        found = re.fullmatch(r"r(\d{1,15})(-\d+)?", self.run or "")
        return record.event if found and (record := record_at(self.log, int(found[1]))) else None

    @property
    def served(self) -> MessageReceived | None:
        """The trigger, if that is a message."""
        return trigger if isinstance(trigger := self.trigger, MessageReceived) else None

    @property
    def cause(self) -> int | None:
        """The seq at which the calling run started."""
        work = fold(self.log, Inbox(self.agent)).work if self.agent and self.run else []
        return next((each.started for each in work if each.run == self.run), None)

    def next_hop(self) -> int:
        """For new work. Agents that keep making work for each other, or for themselves, are stopped here."""
        hops = getattr(self.trigger, "hops", 0) + 1 if self.agent else 0
        if hops > (limit := self.settings.fleet.hops):
            raise Refused(f"Agents have handed this work on {limit} times, the limit. Finish it, or ask a person.")
        return hops

    def must_be_operator(self, action: str) -> None:
        if self.agent:
            raise Refused(f"Only the operator can {action}, and this call comes from a run of {self.agent}.")

    def must_be_owner(self, action: str) -> None:
        self.must_be_operator(action)
        if self.person and self.person not in (f"telegram/{user}" for user in self.settings.telegram.owner_user_ids):
            raise Refused(f"Only an owner can {action}. Owners are listed in telegram.owner_user_ids.")

    def known_agent(self, name: str) -> str:
        """The agent's name as the settings spell it."""
        agents = self.settings.agents
        if name.lower() in agents:
            return name.lower()
        if self.recorder.problem:
            raise Refused(self.recorder.problem)
        way_out = did_you_mean(name, agents) or " `fleetlog agent list` shows the agents; `agent create` adds one."
        raise NotFound(f"There is no agent {name!r}.{way_out}")

    def past_agent(self, name: str) -> str:
        """As `known_agent`, for questions of history, which a removed agent still has."""
        return name.lower() if name.lower() in fold(self.log, SettingsState()).ever else self.known_agent(name)


@contextmanager
def open_caller(instance: Instance, agent: str | None = None, run: str | None = None) -> Iterator[Caller]:
    if not instance.exists():
        raise Refused(f"There is no Fleetlog instance in {instance.root}. Run `fleetlog init`, or pass --root DIR.")
    instance.check_runtime_folder()
    with instance.open_log(SecretMasker()) as log:
        # A file does not say who edited it, and it is the operator's.
        caller = Caller(instance, log, ConfigRecorder(instance, log, os.environ, by=OPERATOR), agent, run)
        _ = caller.settings  # reading them teaches the log its secrets, which must come before any append
        if agent:
            caller.recorder.learn_secrets_of(agent)
        yield caller


def open_own_caller(instance: Instance) -> AbstractContextManager[Caller]:
    """The operator or, inside one of the instance's runs, that run's agent."""
    agent = os.environ.get("FLEETLOG_AGENT") if os.environ.get(FLEET_MARK) == instance.id else None
    return open_caller(instance, agent, os.environ.get("FLEETLOG_RUN") if agent else None)
