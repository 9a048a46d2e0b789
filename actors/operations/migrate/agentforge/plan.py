"""The settings and variables that an AgentForge instance asks for, as they are gathered."""

from dataclasses import dataclass, field

from fleetlog.actors.operations.migrate.agentforge.config import AgentForgeImportFile
from fleetlog.actors.operations.migrate.agentforge.folder import AgentForgeInstallation
from fleetlog.actors.operations.migrate.agentforge.variables import EnvImporter
from fleetlog.actors.operations.migrate.migration import DataImport
from fleetlog.actors.operations.migrate.settings import WantedSettings


@dataclass
class ImportPlan:
    """The settings and variables to import, gathered before any of them is written."""

    migration: DataImport
    folder: AgentForgeInstallation
    variables: EnvImporter
    configs: dict[str, AgentForgeImportFile] = field(default_factory=dict)  # each agent's
    wanted_settings: WantedSettings = field(default_factory=dict)

    def want_setting(self, value: object, *key: str) -> None:
        """Ask for a setting to be set, unless its value is empty."""
        if value not in (None, "", []):
            self.wanted_settings[key] = value
