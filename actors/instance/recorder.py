"""Appends what the operator changed in the instance's files, so that nothing after it needs those files."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.assets.adopted import adopted_layers, adopted_servers
from fleetlog.actors.instance.assets.layers import AssetLayer, own_layers
from fleetlog.actors.instance.environment import MOVE_A_HOME, inherited
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.health import ConnectorHealth, write_health
from fleetlog.actors.instance.identity import github_environment
from fleetlog.actors.instance.mcp_servers import McpServerConfig, declared, for_run, secrets_of_field
from fleetlog.actors.instance.note_recorder import NoteRecorder
from fleetlog.actors.instance.providers import ModelEndpoint, endpoint
from fleetlog.actors.instance.secret_providers import resolved
from fleetlog.actors.instance.secrets import declared_secrets, expanded, known_secrets, read_env_file, without_secrets
from fleetlog.actors.instance.settings_file import read_settings
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.settings import McpServerSettings, Settings, SettingsChanged
from fleetlog.events.tasks import SCRIPTS

_Stamp = tuple[int, int, int] | None


class ConfigRecorder:
    def __init__(self, instance: Instance, log: LogFile, environ: Mapping[str, str], by: str) -> None:
        self._instance = instance
        self._log = log
        self._environ = environ
        self._by = by
        self._folds = Folds(log)
        self._setup = self._folds.add(SettingsState())
        self._notes = NoteRecorder(instance, log)
        self._read: tuple[_Stamp, _Stamp] | None = None
        self._env_file: dict[str, str] = {}
        self._settings = self._setup.settings  # as typed, so with any secrets that the log's copy only refers to
        self._secret_problems: dict[str, str | None] = {}
        self.problem: str | None = None  # why the files cannot be used; the last good settings stay in force

    @property
    def settings(self) -> Settings:
        """The settings that were last recorded."""
        return self._setup.settings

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
        self._log.masker.learn(known_secrets(self._env_file, self._settings, self._environ) | secret_providers.revealed)
        self._log.masker.learn(declared_secrets(self._env_file, self._settings, self._environ), even_words=True)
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

    def layers(self) -> list[AssetLayer]:
        """The operator's own, over any that `migrate claude` adopted."""
        adopted = adopted_layers(self._settings.assets.adopt, self._environ)
        return [*adopted, *own_layers(self._instance.root, self._settings, self._environ)]

    def secret(self, name: str) -> str | None:
        """From .env, else the fleet's environment. If its provider fails it is None, and `status` says why."""
        if not (value := self._written(name)) or "${secret:" not in value:
            return value
        try:
            found, problem = self._revealed(value).strip(), None
        except Refused as refusal:
            found, problem = None, str(refusal)
        if self._secret_problems.get(name, "") != problem:
            self._secret_problems[name] = problem
            write_health(self._instance, ConnectorHealth(name=f"secret/{name}", problem=problem))
        return found

    def _written(self, name: str) -> str | None:
        return (self._env_file.get(name) or self._environ.get(name) or "").strip() or None

    def _revealed(self, text: str) -> str:
        if "${secret:" in text:
            text = resolved(text, own_layers(self._instance.root, self._settings, self._environ), self._environ)
            self._log.masker.learn(secret_providers.revealed)
        return text

    def revealed_environment(self, agent: str) -> dict[str, str]:
        return {name: self._revealed(value) for name, value in self.environment(agent).items()}

    def learn_secrets_of(self, agent: str) -> None:
        """A run can pass a provider's secret to a tool. A command inside the run finds that in its environment."""
        with suppress(Refused):
            given = self.plain_environment(agent) | self.mcp_servers(agent)[1] if agent in self._settings.agents else {}
            for name, value in ((name, value) for name, value in given.items() if "${secret:" in value):
                is_inside = self._environ.get("FLEETLOG_AGENT") == agent
                self._log.masker.learn([self._environ.get(name, "") if is_inside else self._revealed(value)])

    def environment(self, agent: str) -> dict[str, str]:
        """As do the next three, it leaves each ${secret:…} for the run to resolve."""
        if agent == SCRIPTS:
            return inherited(self._environ)
        return github_environment(self._instance, self._settings, agent, self.plain_environment(agent))

    def plain_environment(self, agent: str) -> dict[str, str]:
        """Without the agent's GitHub identity."""
        if not (own := self._settings.agents.get(agent)):
            raise Refused(f"{agent} is no longer in fleet.toml.")
        found, home = inherited(self._environ), self._environ.get("HOME", "~")
        if own.login_dir:
            found = {name: value for name, value in found.items() if name not in MOVE_A_HOME}
        for name, typed in (("HOME", own.login_dir), ("GIT_CONFIG_GLOBAL", own.git_config)):
            found |= {name: str(self._instance.root / re.sub("^~(?=/|$)", lambda _: home, typed))} if typed else {}
        return found | {name: self._expanded(agent, value) for name, value in own.env.items()}

    def endpoint(self, agent: str, model: str) -> ModelEndpoint:
        """A key or an address in the agent's own env comes before the fleet's."""
        own = self.plain_environment(agent)
        found = endpoint(self._settings, model, lambda name: own.get(name, "").strip() or self._written(name))
        self._log.masker.learn([found.key] if found.key and "${secret:" not in found.key else [])
        return found

    def mcp_servers(self, agent: str) -> tuple[list[McpServerConfig], dict[str, str]]:
        """Those that the agent has beside the fleet's own, and the variables that they need."""
        if agent not in self._settings.agents:
            return [], {}
        adopted = adopted_servers(self._settings.assets.adopt, self._environ)
        servers = {name: each for _, name, each in adopted if not isinstance(each, str) and self._can_fill(each)}
        fields = (pair for each in servers.values() for pair in (*each.headers.items(), *each.env.items()))
        self._log.masker.learn(secret.removeprefix("Bearer ") for pair in fields for secret in secrets_of_field(*pair))
        return for_run(servers | declared(self._settings, agent, self._written), partial(self._expanded, agent))

    def _can_fill(self, server: McpServerSettings) -> bool:
        """Another tool's server that names a variable which the fleet lacks must not fail every run."""
        return all(
            map(self._written, re.findall(r"\$\{([^}]*)", " ".join((*server.headers.values(), *server.env.values()))))
        )

    def terminal_variables(self) -> dict[str, str]:
        return {name: value for name, value in self._environ.items() if name in ("TERM", "COLORTERM", "TERM_PROGRAM")}

    def _expanded(self, agent: str, text: str) -> str:
        return expanded(text, agent, self._env_file, self._environ)


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
