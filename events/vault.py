"""Every version of the vault's notes, and of the other files that prompts are made from."""

from fleetlog.events.event import Event
from fleetlog.events.text import Text

VAULT = "vault"
IN_VAULT = "vault/"
PROCEDURES = "Procedures"
SYSTEM_STATE = "vault/Agents/_team/system-state.md"


class FileRecorded(Event, frozen=True, kw_only=True, tag="vault.recorded"):
    path: str  # relative to the instance, with forward slashes
    text: Text | None  # None once the file is gone
    stamp: str | None = None  # the file's size and time, by which it need not be read again
    unreadable: bool = False  # it has no text here, though the file is there
    run: str | None = None
    proposed: Text | None = None  # what its writer wrote, where another's edit was merged into that

    @property
    def stream(self) -> str:
        return VAULT
