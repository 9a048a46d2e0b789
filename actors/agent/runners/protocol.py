"""What an agent asks of a runner, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from fleetlog.actors.agent.runners.assets import RunAssets
from fleetlog.actors.agent.spending.meter import UsageMeter
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.host.sandbox.sandbox import Sandbox
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.actors.instance.providers import ModelEndpoint
from fleetlog.actors.operations.budget.prices import Tariff
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.event import Event
from fleetlog.events.live import TextDelta
from fleetlog.events.rules.runs.prompt import BYTES_PER_TOKEN
from fleetlog.events.runs import Outcome, RunStepEvent, Usage
from fleetlog.events.settings import Mode, ProviderSettings

MCP_STARTUP_S = 30
MCP_TOOL_TIMEOUT_S = 300  # a request for approval waits for a person


class Approver(Protocol):
    """Whoever decides on the actions that a run needs approval for."""

    def folders(self) -> Sequence[Path]:
        """Return the folders that are allowed for good."""

    def approve(self, action: str, folder: Path | None, cancel: "CancelToken") -> None:
        """Ask for approval, and wait for the answer. Raises Refused unless it is yes."""


class Steer(Struct, frozen=True):
    """What a person said during a run, worded for the model."""

    seq: int
    text: str


class Mailbox(Protocol):
    """The channel between a run and people: it gives the run their steers, and takes its questions."""

    def take(self) -> list[Steer]:
        """Return the steers that have come since the last call. This is cheap while there are none."""

    def confirm(self, seq: int) -> None:
        """Record that a steer is in the model's next request. One that is never confirmed is not lost."""

    def ask(self, question: str) -> str:
        """Put a question to the owner, and return what the model is to be told."""


class NoMailbox:
    """The mailbox of a run that nobody watches, such as a fork."""

    def take(self) -> list[Steer]:
        return []

    def confirm(self, seq: int) -> None:
        raise AssertionError(seq)

    def ask(self, question: str) -> str:
        return "Nobody is there to answer. Decide for yourself, and say what you assumed."


class SavedSession(Struct, frozen=True):
    """An agent CLI's session, as the log has it."""

    name: str
    version: str
    lines: list[bytes]


class SessionUnusableError(Exception):
    """The reason why a session cannot be resumed. The run then begins again, in a new one."""


class RunRequest(Struct, frozen=True, kw_only=True):
    """All that a runner is given for one run: the prompt, the folder, the limits and the sandbox."""

    run: str
    system: str
    user: str
    workdir: Path
    env: dict[str, str]  # the whole environment: nothing else is inherited
    scratch: Path  # where a runner may make a private folder for the length of the run
    timeout: timedelta
    silence: timedelta
    background_wait: timedelta = timedelta(minutes=10)  # for a command that the agent left running when it answered
    model: str | None = None
    command: tuple[str, ...] = ()
    max_turns: int | None = None
    max_usd: float | None = None
    check_caps: Callable[[], None] = lambda: None  # cancels the run if it may not ask its model again
    tariff: Tariff = Tariff()
    own_prices: Mapping[str, ProviderSettings] = field(default_factory=dict)  # the operator's, by provider
    servers: tuple[McpServerConfig, ...] = ()
    mode: Mode | None = None
    assets: RunAssets = RunAssets()
    sandbox: Sandbox | None = None  # around all that the run starts or, with no sandbox, the built-in loop's commands
    is_sandboxed: bool = False
    is_interactive: bool = False
    approver: Approver | None = None  # with none, whatever needs approval is refused
    mailbox: Mailbox = NoMailbox()
    session: SavedSession | None = None
    leftovers: Path | None = None  # the list of what is to be removed if the run is killed
    thread: str | None = None  # the same for each run of a session, and for no two runs at once
    # The rest is for the built-in loop.
    endpoint: ModelEndpoint | None = None
    mcp_logins: Path | None = None  # the folder of its OAuth tokens
    window: int = 150_000
    images: tuple[Path, ...] = ()
    earlier: tuple[Event, ...] = ()  # the steps that it goes on from, with their texts in place
    is_retry: bool = False  # those end in an attempt at this very work, which it finishes if it can
    path_policy: Callable[[], PathPolicy] = lambda: PathPolicy(())

    def meter(self, report: "Report") -> UsageMeter:
        """Return a new meter for the requests of this run."""
        size = len(self.system.encode(errors="replace")) + len(self.user.encode(errors="replace"))
        return UsageMeter(self.run, report, self.tariff, self.own_prices, size // BYTES_PER_TOKEN)


class RunResult(Struct, frozen=True, kw_only=True):
    """How a run ended, and what it used."""

    outcome: Outcome
    reply: str = ""  # only of a run that is "ok"
    answered: str = ""  # of any other: the answers that were complete before a steer made it go on
    error: str = ""  # one line that names the cause and the fix
    usage: Usage = Usage()
    model: str | None = None
    retry_at: datetime | None = None  # when a spent quota resets, if the backend said
    limited_model: str | None = None  # part of a model's name, if that quota is the model's own


class CancelToken:
    """A signal by which any thread can cancel a run. The first reason given is the one that counts."""

    def __init__(self) -> None:
        self.reason: tuple[Outcome, str] | None = None

    def __call__(self, outcome: Outcome, error: str) -> None:
        self.reason = self.reason or (outcome, error)

    def is_set(self) -> bool:
        return self.reason is not None


Report = Callable[[RunStepEvent | QuotaReadingRecorded | TextDelta], None]


class Runner(Protocol):
    """The function that performs a run."""

    def __call__(self, request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
        """Run to the end, reporting each step as it comes. However this returns or raises, no process is left.

        Raises SessionUnusableError if it was given a session that it cannot go on in, and has not asked the model.
        """
