"""The settings of fleet.toml, which the log records whenever they change."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from fleetlog.events.duration import Duration
from fleetlog.events.event import Event

SETTINGS = "settings"
MAX_HISTORY_MESSAGES = 100

RunnerName = Literal["claude", "codex", "opencode", "command"]
Percent = Annotated[float, Meta(ge=0, le=100)]
Positive = Annotated[int, Meta(ge=1)]
MessageCount = Annotated[int, Meta(ge=0, le=MAX_HISTORY_MESSAGES)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of fleet.toml. Logs hold these, so a field is never removed or renamed."""


class Backend(Section, frozen=True, kw_only=True):
    """One link of an agent's failover chain."""

    runner: RunnerName
    model: str | None = None


class AgentSettings(Section, frozen=True, kw_only=True):
    runner: RunnerName = "claude"
    model: str | None = None
    command: tuple[str, ...] = ()
    fallback: tuple[Backend, ...] = ()
    workdir: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    timeout: Duration = Duration(hours=1)
    silence: Duration = Duration(minutes=10)
    context_tokens: Positive = 150_000
    sandbox: Literal["none"] = "none"
    thread_id: int | None = None

    @property
    def chain(self) -> tuple[Backend, ...]:
        return (Backend(runner=self.runner, model=self.model), *self.fallback)


class HistorySettings(Section, frozen=True, kw_only=True):
    window: Duration = Duration(hours=4)
    max_messages: MessageCount = 20
    min_messages: MessageCount = 3


class FleetSettings(Section, frozen=True, kw_only=True):
    sleep_after: Duration = Duration(minutes=30)
    drain: Duration = Duration(seconds=20)
    warm_agents: Annotated[int, Meta(ge=0)] = 8


class BudgetSettings(Section, frozen=True, kw_only=True):
    enabled: bool = True
    mode: Literal["enforce", "shadow"] = "enforce"
    hard_cap_pct: Percent = 95.0
    tolerance_pct: Percent = 0.0
    drain_hours: Annotated[float, Meta(ge=0, le=168)] = 8.0


class Settings(Section, frozen=True, kw_only=True):
    timezone: str = "UTC"
    default_agent: str | None = None
    fleet: FleetSettings = FleetSettings()
    history: HistorySettings = HistorySettings()
    budget: BudgetSettings = BudgetSettings()
    agents: dict[str, AgentSettings] = field(default_factory=dict)


class SettingsChanged(Event, frozen=True, kw_only=True, tag="settings.changed"):
    settings: Settings

    @property
    def stream(self) -> str:
        return SETTINGS
