"""The operator's Markdown files, as they stood when a prompt needed them."""

from fleetlog.events.event import Event
from fleetlog.events.text import Text

VAULT = "vault"


class FileRecorded(Event, frozen=True, kw_only=True, tag="vault.recorded"):
    path: str  # relative to the instance, with forward slashes
    text: Text | None  # None once the file is gone

    @property
    def stream(self) -> str:
        return VAULT
