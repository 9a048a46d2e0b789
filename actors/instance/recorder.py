"""Appends what the operator changed in the instance's files, so that nothing after it needs those files."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.assets.layers import ConfigLayer, LeftOutAsset, operator_layers
from fleetlog.actors.instance.env_file import EnvFile, parse_env_file
from fleetlog.actors.instance.environment import HOME_OVERRIDE_VARIABLES, inherited_variables
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.health import ConnectorHealth, write_health
from fleetlog.actors.instance.identity import github_environment
from fleetlog.actors.instance.mcp_servers import McpServerConfig, declared_servers, servers_for_run
from fleetlog.actors.instance.note_recorder import VaultEditRecorder
from fleetlog.actors.instance.providers import ModelEndpoint, endpoint
from fleetlog.actors.instance.secret_providers import resolve_secrets
from fleetlog.actors.instance.secrets import (
    declared_secrets,
    expand_variables,
    known_secrets,
    without_secrets,
)
from fleetlog.actors.instance.settings_alert import alerts_for
from fleetlog.actors.instance.settings_file import read_settings
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.secret_variables import evident_secrets_in, secrets_in
from fleetlog.events.settings import Settings, SettingsChanged
from fleetlog.events.tasks import SCRIPTS

if TYPE_CHECKING:  # every command loads this file, and only a run needs another CLI's configuration
    from fleetlog.actors.instance.assets.adopted_servers import AdoptedServer

_Stamp = tuple[int, int, int] | None


class ConfigChangeRecorder:
    """Records changes of fleet.toml and the notes in the log, and hands out the secrets that stay out of it."""

    def __init__(self, instance: Instance, log: SqliteEventLog, environ: Mapping[str, str], by: str) -> None:
        self._instance = instance
        self._log = log
        self._environ = environ
        self._by = by
        self._folds = StateTracker(log)
        self._settings_state = self._folds.add(SettingsState())
        self._notes = VaultEditRecorder(instance, log)
        self._recorded_stamps: tuple[_Stamp, _Stamp] | None = None
        self._learnt_stamps: tuple[_Stamp, _Stamp] | None = None
        self._env = EnvFile()
        # As typed, so with any secrets that the log's copy only refers to.
        self._settings = self._settings_state.settings
        self._secret_problems: dict[str, str | None] = {}
        self.problem: str | None = None  # why the files cannot be used; the last good settings stay in force

    @property
    def settings(self) -> Settings:
        """The settings that were last recorded."""
        return self._settings_state.settings

    @property
    def problems(self) -> list[str]:
        """All that is wrong in fleet.toml and .env. A bad line of .env stops nothing: the other lines are in force."""
        return [*filter(None, [self.problem]), *self._env.faults]

    @property
    def variables(self) -> dict[str, str]:
        """The process's variables, with those of .env over them."""
        return {**self._environ, **self._env.values}

    def record_settings(self) -> Settings:
        """Append any change of fleet.toml, and return the settings in force."""
        stamps = self._stamps()
        if stamps != self._recorded_stamps:

            def change() -> list[Event]:
                # Read anew for each decision, or a slow process would put back what a faster one had replaced.
                found = self._load()
                if found == (before := self._settings_state.settings):
                    return []
                return [SettingsChanged(settings=found), *alerts_for(self._log, before, found)]

            self._folds.catch_up()
            self._folds.decide(change, self._by)
            self._recorded_stamps = self._learnt_stamps = stamps
        return self._settings_state.settings

    def _load(self) -> Settings:
        public = self._settings_state.settings
        try:
            self._env = parse_env_file(self._instance.env_file)
            typed = read_settings(self._instance.settings_file)
            public = self.settings_for_log(typed)
            self._settings = typed
            self.problem = None
        except Refused as refusal:
            self.problem = str(refusal)
        self._learn(self._env, self._settings)
        return public

    def learn_new_secrets(self) -> None:
        """Teach the log any secret that the files gained since they were read. Nothing else changes."""
        stamps = self._stamps()
        if stamps != self._learnt_stamps:
            env_file, settings = self._env, self._settings
            with suppress(Refused):  # the next refresh names what is wrong
                env_file = parse_env_file(self._instance.env_file)
                settings = read_settings(self._instance.settings_file)
            self._learn(env_file, settings)
            self._learnt_stamps = stamps

    def _learn(self, env_file: EnvFile, settings: Settings) -> None:
        unread = {found for pair in env_file.unread for found in secrets_in(*pair)}
        known = known_secrets(env_file.values, settings, self._environ)
        self._log.masker.learn(known | unread | secret_providers.revealed)
        self._log.masker.learn(declared_secrets(env_file.values, settings, self._environ), even_words=True)

    def settings_for_log(self, typed: Settings) -> Settings:
        """Return settings with their secrets replaced by references. Raises Refused if one cannot be."""
        return without_secrets(typed, self._env.values, self._environ)

    def _stamps(self) -> tuple[_Stamp, _Stamp]:
        return _stamp(self._instance.settings_file), _stamp(self._instance.env_file)

    def record_layers(self, agent: str) -> None:
        """Append whichever of an agent's prompt files changed."""
        self._notes.record_layers(agent)

    def record_notes(self, paths: Sequence[str] | None = None, *, holds_lock: bool = False) -> None:
        """Append whichever of these notes changed, or of all."""
        self._notes.record(paths, holds_lock=holds_lock)

    def layers(self) -> list[ConfigLayer]:
        """Return the operator's asset layers, over any that `migrate claude` adopted."""
        from fleetlog.actors.instance.assets.adopted import adopted_layers

        adopted = adopted_layers(self._settings.assets.adopt, self._environ)
        return [*adopted, *operator_layers(self._instance.root, self._settings, self._environ)]

    def secret(self, name: str) -> str | None:
        """Return a secret from .env, else from the fleet's environment.

        If its provider fails it is None, and `status` says why.
        """
        if not (value := self._raw_variable(name)) or "${secret:" not in value:
            return value
        try:
            found = self._resolve_secrets(value).strip()
            problem = None
        except Refused as refusal:
            found = None
            problem = str(refusal)
        if self._secret_problems.get(name, "") != problem:
            self._secret_problems[name] = problem
            write_health(self._instance, ConnectorHealth(name=f"secret/{name}", problem=problem))
        return found

    def _raw_variable(self, name: str) -> str | None:
        return (self._env.values.get(name) or self._environ.get(name) or "").strip() or None

    def _resolve_secrets(self, text: str) -> str:
        if "${secret:" in text:
            text = resolve_secrets(
                text, operator_layers(self._instance.root, self._settings, self._environ), self._environ
            )
            self._log.masker.learn(secret_providers.revealed)
        return text

    def resolved_environment(self, agent: str) -> dict[str, str]:
        """Return an agent's environment with each ${secret:…} resolved."""
        return {name: self._resolve_secrets(value) for name, value in self.environment(agent).items()}

    def learn_secrets_of(self, agent: str) -> None:
        """Teach the masker the secrets that providers give an agent, which its run could pass to a tool.

        A command inside the run finds them in its environment, and asks no provider.
        """
        if agent not in self._settings.agents:
            return
        is_inside_run = self._environ.get("FLEETLOG_AGENT") == agent
        with suppress(Refused):
            given = self.plain_environment(agent) | self.mcp_servers(agent)[1]
            for name, value in given.items():
                if "${secret:" in value:
                    secret = self._environ.get(name, "") if is_inside_run else self._resolve_secrets(value)
                    self._log.masker.learn([secret])

    def environment(self, agent: str) -> dict[str, str]:
        """Return the variables of an agent's runs.

        Like the next three methods, it leaves each ${secret:…} for the run to resolve.
        """
        if agent == SCRIPTS:
            return inherited_variables(self._environ)
        return github_environment(self._instance, self._settings, agent, self.plain_environment(agent))

    def plain_environment(self, agent: str) -> dict[str, str]:
        """Return the variables of an agent's runs, without its GitHub identity."""
        if not (agent_settings := self._settings.agents.get(agent)):
            raise Refused(f"{agent} is no longer in fleet.toml.")
        found = inherited_variables(self._environ)
        home = self._environ.get("HOME", "~")
        if agent_settings.login_dir:
            found = {name: value for name, value in found.items() if name not in HOME_OVERRIDE_VARIABLES}
        for name, typed in (("HOME", agent_settings.login_dir), ("GIT_CONFIG_GLOBAL", agent_settings.git_config)):
            if typed:
                found[name] = str(self._instance.root / re.sub("^~(?=/|$)", lambda _: home, typed))
        return found | {name: self._expanded(agent, value) for name, value in agent_settings.env.items()}

    def endpoint(self, agent: str, model: str) -> ModelEndpoint:
        """Return a model's endpoint for an agent.

        A key or an address in the agent's own env comes before the fleet's.
        """
        env = self.plain_environment(agent)
        found = endpoint(self._settings, model, lambda name: env.get(name, "").strip() or self._raw_variable(name))
        self._log.masker.learn([found.key] if found.key and "${secret:" not in found.key else [])
        return found

    def mcp_servers(self, agent: str) -> tuple[list[McpServerConfig], dict[str, str]]:
        """Return the MCP servers that an agent has beside the fleet's own, and the variables that they need."""
        if agent not in self._settings.agents:
            return [], {}
        servers = {name: each.settings for name, each in self.adopted_servers(self.layers())[0].items()}
        fields = (pair for each in servers.values() for pair in (*each.headers.items(), *each.env.items()))
        self._log.masker.learn(
            secret.removeprefix("Bearer ") for pair in fields for secret in evident_secrets_in(*pair)
        )
        return servers_for_run(
            servers | declared_servers(self._settings, agent, self._raw_variable), partial(self._expanded, agent)
        )

    def adopted_servers(self, layers: Sequence[ConfigLayer]) -> tuple[dict[str, "AdoptedServer"], list[LeftOutAsset]]:
        """Return the MCP servers of the adopted layers among these, and those that are left out."""
        from fleetlog.actors.instance.assets.adopted_servers import AdoptedServerReader

        def is_secret(value: str) -> bool:
            return self._log.masker.mask(value) != value

        return AdoptedServerReader(self._environ, self._raw_variable, is_secret).read(layers)

    def terminal_variables(self) -> dict[str, str]:
        return {name: value for name, value in self._environ.items() if name in ("TERM", "COLORTERM", "TERM_PROGRAM")}

    def _expanded(self, agent: str, text: str) -> str:
        return expand_variables(text, agent, self._env.values, self._environ)


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
