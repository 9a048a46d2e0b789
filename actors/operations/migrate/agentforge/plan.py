"""The settings and variables that an AgentForge instance asks for, as they are gathered."""

from dataclasses import dataclass, field

from fleetlog.actors.operations.migrate.agentforge.config import AgentForgeConfig
from fleetlog.actors.operations.migrate.agentforge.folder import AgentForgeFolder
from fleetlog.actors.operations.migrate.agentforge.variables import EnvImporter
from fleetlog.actors.operations.migrate.migration import Migration
from fleetlog.actors.operations.migrate.settings import Wishes


@dataclass
class ImportPlan:
    move: Migration
    folder: AgentForgeFolder
    variables: EnvImporter
    configs: dict[str, AgentForgeConfig] = field(default_factory=dict)  # each agent's
    wishes: Wishes = field(default_factory=dict)

    def wish(self, value: object, *key: str) -> None:
        if value not in (None, "", []):
            self.wishes[key] = value
