"""What becomes of each variable in AgentForge's .env."""

from dataclasses import dataclass, field

from fleetlog.actors.operations.migrate.agentforge.folder import AgentForgeInstallation
from fleetlog.events.secret_variables import secrets_in

# Where AgentForge is installed, and how it starts.
_OBSOLETE = ("_ROOT", "_CONFIG", "_BIN", "_PYTHON", "_PREFIX", "_FILE", "_LOCAL_URL")


@dataclass
class EnvImporter:
    """The record of where each of AgentForge's variables goes: to .env, to fleet.toml or nowhere."""

    folder: AgentForgeInstallation
    placed: dict[str, str] = field(default_factory=dict)  # values for .env, under their new names
    renamed: dict[str, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)  # these go to fleet.toml, and not to .env

    def rename(self, old: str, new: str) -> bool:
        """Import a variable under a new name. Returns False if it is not set."""
        if value := self.folder.env.get(old):
            self.placed[new] = value
            self.renamed.setdefault(old, new)
        return bool(value)

    def use(self, old: str) -> str | None:
        """Mark a variable as one that a setting refers to, and return its name here if it is set."""
        self.used.add(old)
        return self.renamed.get(old, old) if old in self.folder.env else None

    def as_setting(self, name: str) -> str | None:
        """Return a variable's value for fleet.toml, and keep it out of .env."""
        self.settings.add(name)
        return self.folder.env.get(name)

    @property
    def obsolete(self) -> list[str]:
        """The variables that only AgentForge needs."""
        install_variables = (
            name for name in self.folder.env if name.startswith("AGENTFORGE_") and name.endswith(_OBSOLETE)
        )
        unused = (name for name in install_variables if name not in self.renamed and name not in self.used)
        return [name for name in unused if not secrets_in(name, self.folder.env[name])]

    @property
    def for_env_file(self) -> dict[str, str]:
        gone = {*self.obsolete, *self.settings, *self.renamed}
        return {name: value for name, value in self.folder.env.items() if name not in gone} | self.placed

    @property
    def not_granted(self) -> list[str]:
        """The variables that go to .env, but that no setting passes on to an agent."""
        return [name for name in self.for_env_file if name not in self.placed and name not in self.used]
