"""Agents that the source had removed, and whose history it still holds."""

from msgspec.structs import replace

from fleetlog.actors.operations.migrate.migration import DataImport
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.settings import AgentSettings, SettingsChanged


def record_former_agents(migration: DataImport, names: set[str]) -> None:
    """Add and remove agents in one append, so that they can be asked about as any removed agent can."""
    folds = StateTracker(migration.caller.log)
    settings_state = folds.add(SettingsState())

    def rule() -> list[Event]:
        if not (former := dict.fromkeys(sorted(names - settings_state.ever), AgentSettings())):
            return []
        with_them = replace(settings_state.settings, agents=settings_state.settings.agents | former)
        return [SettingsChanged(settings=with_them), SettingsChanged(settings=settings_state.settings)]

    if not migration.dry_run:
        folds.decide(rule, migration.caller.by)
