"""An instance that is open: its log, its settings and its clock."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.recorder import ConfigChangeRecorder
from fleetlog.events.errors import NotFound, Refused, StorageError, did_you_mean
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import fold
from fleetlog.events.log.past import PastEventLog
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.parsing.times import parse_time
from fleetlog.events.settings import Settings


@dataclass(frozen=True)
class OpenInstance:
    """An instance with its log and its settings: what an operation works on, whoever asks for it.

    Reading its settings changes nothing.
    """

    instance: Instance
    log: SqliteEventLog
    recorder: ConfigChangeRecorder

    @property
    def is_past(self) -> bool:
        """Whether the log is being read as of an earlier moment, as with `--at`."""
        return isinstance(self.log, PastEventLog)

    @property
    def settings(self) -> Settings:
        """The settings as of the last refresh: fleet.toml or, while that is broken, the last good ones."""
        return self._past_settings if self.is_past else self.recorder.settings

    def refresh_settings(self) -> Settings:
        """Read fleet.toml and .env again if they changed, record new settings, and teach the log the new secrets.

        Opening an instance does this. Whatever keeps one open calls it before each piece of work.
        """
        with suppress(StorageError):  # a full disk must not stop anyone from reading
            self.recorder.record_settings()
        return self.settings

    @cached_property
    def _past_settings(self) -> Settings:
        return fold(self.log, SettingsState()).settings

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    def now(self) -> datetime:
        return self.log.clock()

    def past_time(self, typed: str) -> datetime:
        """Parse a time in the fleet's zone, looking back: "2h" is two hours ago."""
        return parse_time(typed, self.now(), self.zone, "past")

    def future_time(self, typed: str) -> datetime:
        """Parse a time in the fleet's zone, looking ahead: "friday" is the next one."""
        return parse_time(typed, self.now(), self.zone, "future")

    def past_period(self, since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
        """Parse the two ends of a period, either of which may be left open."""
        return self.past_time(since) if since else None, self.past_time(until) if until else None

    def known_agent(self, name: str) -> str:
        """Return the agent's name as the settings spell it. Raises NotFound."""
        agents = self.settings.agents
        if name.lower() in agents:
            return name.lower()
        if self.recorder.problem:
            raise Refused(self.recorder.problem)
        hint = did_you_mean(name, agents) or " `fleetlog agent list` shows the agents; `agent create` adds one."
        raise NotFound(f"There is no agent {name!r}.{hint}")

    def current_or_removed_agent(self, name: str) -> str:
        """Return an agent's name like `known_agent`, but also accept a removed agent, which still has a history."""
        return name.lower() if name.lower() in fold(self.log, SettingsState()).ever else self.known_agent(name)
