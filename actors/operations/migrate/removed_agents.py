"""Agents that the source had removed, and whose history it still holds."""

from msgspec.structs import replace

from fleetlog.actors.operations.migrate.migration import Migration
from fleetlog.events.event import Event
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.settings import AgentSettings, SettingsChanged


def know_former_agents(move: Migration, names: set[str]) -> None:
    """Add and remove them in one append, so that they can be asked about as any removed agent can."""
    folds = Folds(move.caller.log)
    setup = folds.add(SettingsState())

    def rule() -> list[Event]:
        if not (former := dict.fromkeys(sorted(names - setup.ever), AgentSettings())):
            return []
        with_them = replace(setup.settings, agents=setup.settings.agents | former)
        return [SettingsChanged(settings=with_them), SettingsChanged(settings=setup.settings)]

    if not move.dry_run:
        folds.decide(rule, move.caller.by)
