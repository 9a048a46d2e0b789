"""Appends what the operator changed in the instance's files, so that nothing after it needs those files."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.identity import github_environment
from fleetlog.actors.instance.secrets import inherited, known_secrets, read_env_file, run_environment, without_secrets
from fleetlog.actors.instance.settings_file import read_settings
from fleetlog.actors.instance.vault import read_note
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.setup import Files, Setup, layers
from fleetlog.events.settings import Settings, SettingsChanged
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text
from fleetlog.events.vault import FileRecorded

_Stamp = tuple[int, int, int] | None
_SETTLED_NS = 2 * 10**9


class Recorder:
    def __init__(self, instance: Instance, log: LogFile, environ: Mapping[str, str], by: str) -> None:
        self._instance = instance
        self._log = log
        self._environ = environ
        self._by = by
        self._folds = Folds(log)
        self._setup = self._folds.add(Setup())
        self._files: Files | None = None
        self._read: tuple[_Stamp, _Stamp] | None = None
        self._recorded: dict[str, tuple[list[_Stamp], dict[str, Text]]] = {}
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
        files = self._files = self._files or self._folds.add(Files())
        stamps = [_stamp(f"{self._instance.root}/{path}") for layer in layers(agent) for path in layer]
        self._folds.catch_up()
        if self._recorded.get(agent) == (stamps, files.texts):
            return

        def changes() -> list[Event]:
            changed: list[Event] = []
            for layer in layers(agent):
                for path in layer:
                    note = read_note(self._instance.root, path)
                    body = None if note is None else self._log.masker.mask_bytes(note.encode())
                    recorded = files.texts.get(path)
                    if body is None and recorded:
                        changed.append(FileRecorded(path=path, text=None))
                    elif body is not None and (not recorded or self._log.bodies([recorded]) != [body]):
                        changed.append(FileRecorded(path=path, text=Text.of(body)))
                    if note is not None:
                        break
            return changed

        self._folds.decide(changes, self._by)
        # A file's time is coarse, so a second write just after the first may leave its stamp as it was.
        if all(not stamp or time.time_ns() - stamp[2] > _SETTLED_NS for stamp in stamps):
            self._recorded[agent] = stamps, dict(files.texts)

    def secret(self, name: str) -> str | None:
        """From .env, else the fleet's environment."""
        return (self._env_file.get(name) or self._environ.get(name) or "").strip() or None

    def environment(self, agent: str) -> dict[str, str]:
        if agent == SCRIPTS:
            return inherited(self._environ)
        if agent not in self._settings.agents:
            raise Refused(f"{agent} is no longer in fleet.toml.")
        env = run_environment(agent, self._settings, self._env_file, self._environ)
        return github_environment(self._instance, self._settings, agent, env)


def _stamp(path: Path | str) -> _Stamp:
    try:
        found = os.stat(path)  # noqa: PTH116 - this is on the way of every run, and making a Path costs more
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
