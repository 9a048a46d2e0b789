"""Appends what the operator changed in the instance's files, so that nothing after it needs those files."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.identity import github_environment
from fleetlog.actors.instance.mcp_servers import Server, declared, for_run
from fleetlog.actors.instance.note_recorder import NoteRecorder
from fleetlog.actors.instance.providers import Endpoint, endpoint
from fleetlog.actors.instance.secrets import expanded, inherited, known_secrets, read_env_file, without_secrets
from fleetlog.actors.instance.settings_file import read_settings
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.setup import Setup
from fleetlog.events.settings import Settings, SettingsChanged
from fleetlog.events.tasks import SCRIPTS

_Stamp = tuple[int, int, int] | None


class Recorder:
    def __init__(self, instance: Instance, log: LogFile, environ: Mapping[str, str], by: str) -> None:
        self._instance = instance
        self._log = log
        self._environ = environ
        self._by = by
        self._folds = Folds(log)
        self._setup = self._folds.add(Setup())
        self._notes = NoteRecorder(instance, log)
        self._read: tuple[_Stamp, _Stamp] | None = None
        self._env_file: dict[str, str] = {}
        self._settings = self._setup.settings  # as typed, so with any secrets that the log's copy only refers to
        self.problem: str | None = None  # why the files cannot be used; the last good settings stay in force

    def record_settings(self) -> Settings:
        """The settings in force, after appending any change of fleet.toml."""
        stamps = self._stamps()
        if stamps != self._read:

            def change() -> list[Event]:
                # Read anew for each decision, or a slow process would put back what a faster one had replaced.
                return [] if (found := self._load()) == self._setup.settings else [SettingsChanged(settings=found)]

            self._folds.catch_up()
            self._folds.decide(change, self._by)
            self._read = stamps
        return self._setup.settings

    def _load(self) -> Settings:
        public = self._setup.settings
        try:
            self._env_file = read_env_file(self._instance.env_file)
            typed = read_settings(self._instance.settings_file)
            public = self.fit_for_log(typed)
            self._settings, self.problem = typed, None
        except Refused as refusal:
            self.problem = str(refusal)
        self._log.masker.learn(known_secrets(self._env_file, self._settings, self._environ))
        return public

    def fit_for_log(self, typed: Settings) -> Settings:
        return without_secrets(typed, self._env_file, self._environ)

    def _stamps(self) -> tuple[_Stamp, _Stamp]:
        return _stamp(self._instance.settings_file), _stamp(self._instance.env_file)

    def record_layers(self, agent: str) -> None:
        """Append whichever of an agent's prompt files changed."""
        self._notes.record_layers(agent)

    def record_notes(self, paths: Sequence[str] | None = None, *, has_turn: bool = False) -> None:
        """Append whichever of these notes changed, or of all."""
        self._notes.record(paths, has_turn=has_turn)

    def secret(self, name: str) -> str | None:
        """From .env, else the fleet's environment."""
        return (self._env_file.get(name) or self._environ.get(name) or "").strip() or None

    def environment(self, agent: str) -> dict[str, str]:
        if agent == SCRIPTS:
            return inherited(self._environ)
        return github_environment(self._instance, self._settings, agent, self.plain_environment(agent))

    def plain_environment(self, agent: str) -> dict[str, str]:
        """Without the agent's GitHub identity."""
        if agent not in self._settings.agents:
            raise Refused(f"{agent} is no longer in fleet.toml.")
        own = {name: self._expanded(agent, value) for name, value in self._settings.agents[agent].env.items()}
        return inherited(self._environ) | own

    def endpoint(self, agent: str, model: str) -> Endpoint:
        """A key or an address in the agent's own env comes before the fleet's."""
        own = self.plain_environment(agent)
        found = endpoint(self._settings, model, lambda name: own.get(name, "").strip() or self.secret(name))
        self._log.masker.learn([found.key or ""])
        return found

    def mcp_servers(self, agent: str) -> tuple[list[Server], dict[str, str]]:
        """Those that the agent has beside the fleet's own, and the variables that they need."""
        servers = declared(self._settings, agent, self.secret) if agent in self._settings.agents else {}
        return for_run(servers, partial(self._expanded, agent))

    def _expanded(self, agent: str, text: str) -> str:
        return expanded(text, agent, self._env_file, self._environ)


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
