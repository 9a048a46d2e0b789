"""The settings and prompt files in force."""

from msgspec import Struct, field

from fleetlog.events.event import Record
from fleetlog.events.settings import SETTINGS, Settings, SettingsChanged
from fleetlog.events.text import Text
from fleetlog.events.vault import VAULT, FileRecorded


class SettingsState(Struct):
    settings: Settings = field(default_factory=Settings)
    ever: set[str] = field(default_factory=set)  # every agent there has been: a removed one may have work to close

    streams = (SETTINGS,)

    def apply(self, record: Record) -> None:
        if isinstance(record.event, SettingsChanged):
            self.settings = record.event.settings
            self.ever.update(self.settings.agents)


class PromptFiles(Struct):
    texts: dict[str, Text] = field(default_factory=dict)
    stamps: dict[str, str | None] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)

    streams = (VAULT,)

    def apply(self, record: Record) -> None:
        if isinstance(event := record.event, FileRecorded):
            (self.unreadable.add if event.unreadable else self.unreadable.discard)(event.path)
        match event:
            case FileRecorded(path=path, text=None):
                self.texts.pop(path, None)
                self.stamps.pop(path, None)
            case FileRecorded(path=path, text=Text() as text, stamp=stamp):
                self.texts[path], self.stamps[path] = text, stamp


def layers(agent: str) -> tuple[tuple[str, ...], ...]:
    """The five layers of an agent's system prompt. Of each, the first file that exists counts."""
    return (
        ("CLAUDE.md",),
        ("vault/Agents/_team/CLAUDE.md", "agents/shared/CLAUDE.md", "CLAUDE.local.md"),
        ("vault/Agents/_team/memory.md", "agents/shared/memory.md"),
        (f"vault/Agents/{agent}/soul.md", f"agents/{agent}/soul.md"),
        (f"vault/Agents/{agent}/memory.md", f"agents/{agent}/memory.md"),
    )


def hot_layer(agent: str) -> tuple[str, ...]:
    """Of an agent, or of `_team`."""
    return layers(agent)[2 if agent == "_team" else 4]
