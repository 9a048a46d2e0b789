"""The settings and variables that an AgentForge instance asks for, as they are gathered."""

from dataclasses import dataclass, field

from fleetlog.actors.operations.migrate.agentforge.config import Config
from fleetlog.actors.operations.migrate.agentforge.folder import Folder
from fleetlog.actors.operations.migrate.agentforge.variables import Variables
from fleetlog.actors.operations.migrate.migration import Move
from fleetlog.actors.operations.migrate.settings import Wishes


@dataclass
class Plan:
    move: Move
    folder: Folder
    variables: Variables
    configs: dict[str, Config] = field(default_factory=dict)  # each agent's
    wishes: Wishes = field(default_factory=dict)

    def wish(self, value: object, *key: str) -> None:
        if value not in (None, "", []):
            self.wishes[key] = value
