"""Every version of the vault's notes, and of the other files that prompts are made from."""

from fleetlog.events.event import Event
from fleetlog.events.text import Text

VAULT = "vault"
IN_VAULT = "vault/"
PROCEDURES = "Procedures"
SYSTEM_STATE = "vault/Agents/_team/system-state.md"


class VaultFileRecorded(Event, frozen=True, kw_only=True, tag="vault.recorded"):
    """A new version of a file, or its deletion."""

    path: str  # relative to the instance, with forward slashes
    text: Text | None  # None once the file is gone
    stamp: str | None = None  # the file's size and time; while they stay the same, it is not read again
    unreadable: bool = False  # the file exists, but its text is not recorded
    run: str | None = None
    proposed: Text | None = None  # the writer's own version, if another edit was merged into it

    @property
    def stream(self) -> str:
        return VAULT
