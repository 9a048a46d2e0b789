"""A run is one attempt by one runner. Its start and end are in the agent's stream, its steps in its own."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fleetlog.events.event import AgentEvent, Event, run_stream
from fleetlog.events.settings import Mode, Sandbox
from fleetlog.events.text import Text

Outcome = Literal[
    "ok",
    "login",  # the backend refused the credential
    "quota",  # a usage or rate limit
    "overload",  # the backend is down or busy
    "timeout",  # silent or running for too long
    "crash",  # a non-zero exit, or output with no answer in it
    "missing",  # the program or the work directory is not there
    "capped",  # a limit on money, tokens or turns
    "stopped",  # by a person
    "interrupted",  # the actor or the fleet ended first
]


# Below zero an amount would lift a cap, and a huge one would overflow the views.
Tokens = Annotated[int, Meta(ge=0, le=10**12)]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run's totals. None means that the runner did not say, which is not zero."""

    input_tokens: Tokens | None = None  # those read from or written to a cache included
    cached_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cost_usd: Dollars | None = None

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def __add__(self, other: "Usage") -> "Usage":
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in self.__struct_fields__}
        return Usage(**{name: b if a is None else a + (b or 0) for name, (a, b) in pairs.items()})


class Prompt(Struct, frozen=True, kw_only=True):
    """Each half is exactly its parts, joined with nothing between them."""

    system: tuple[Text, ...]
    user: tuple[Text, ...]


def run_id(trigger: int, attempt: int) -> str:
    """A run is named after the event that it serves, so the log finds it with no index: r42, r42-2, r42-3."""
    return f"r{trigger}" if attempt == 1 else f"r{trigger}-{attempt}"


class RunStarted(AgentEvent, frozen=True, kw_only=True, tag="run.started"):
    run: str
    trigger: int
    runner: str
    model: str | None
    release: str
    workdir: str
    commit: str | None
    prompt: Prompt
    trimmed: int = 0  # messages of the history that did not fit the context window
    task: str | None = None
    mode: Mode | None = None  # None where the runner's own rules hold
    guide: Text | None = None  # the project's instructions, which are in the prompt too


class RunFinished(AgentEvent, frozen=True, kw_only=True, tag="run.finished"):
    run: str
    outcome: Outcome
    usage: Usage = Usage()
    model: str | None = None  # as the runner named it
    reply: Text | None = None
    error: Text | None = None
    drained: bool = False  # interrupted by `down`, which uses up no retry


class RunStep(Event, frozen=True):
    run: str

    @property
    def stream(self) -> str:
        return run_stream(self.run)


class TextWritten(RunStep, frozen=True, kw_only=True, tag="run.text"):
    text: Text


class ToolCalled(RunStep, frozen=True, kw_only=True, tag="run.tool_called"):
    call: str
    name: str
    arguments: Text  # JSON


class ToolReturned(RunStep, frozen=True, kw_only=True, tag="run.tool_returned"):
    call: str
    output: Text
    is_error: bool = False


class ModelResponsePart(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: Literal["text", "thinking", "call"]
    text: Text  # of a call, its arguments as JSON
    call: str = ""
    name: str = ""
    echo: Text | None = None  # JSON that the provider wants back with it, such as a signature


class ModelAnswered(RunStep, frozen=True, kw_only=True, tag="run.answered"):
    """One answer in the built-in loop. Each of its calls gets a `run.tool_called` only as it begins."""

    parts: tuple[ModelResponsePart, ...]
    context_tokens: int | None = None  # what the request and this answer took of the window


class ContextCompacted(RunStep, frozen=True, kw_only=True, tag="run.compacted"):
    """From here on, the model gets this summary in place of the steps before."""

    summary: Text
    tokens_before: int


class RunResumed(RunStep, frozen=True, kw_only=True, tag="run.resumed"):
    """Commits with the run's start. The steps of the attempt before count as this run's first."""

    earlier: str


class RunNoted(RunStep, frozen=True, kw_only=True, tag="run.noted"):
    """Something that whoever reads the answer should know."""

    text: Text


class RunEnvironmentReady(RunStep, frozen=True, kw_only=True, tag="run.equipped"):
    sandbox: Sandbox
    network: bool
    origins: dict[str, str]  # the layer of each skill, subagent and sidecar


class CommandExpanded(RunStep, frozen=True, kw_only=True, tag="run.command"):
    """What a slash command added to the end of the prompt. Its shell blocks can run only once the run has begun."""

    name: str
    text: Text


class CheckedOut(RunStep, frozen=True, kw_only=True, tag="run.checked_out"):
    """A worktree is made after the run's start, since that can take a fetch."""

    branch: str
    commit: str


class UsageReported(RunStep, frozen=True, kw_only=True, tag="run.usage"):
    """The run's totals so far, so that a run that is cut off still has a known cost."""

    usage: Usage


class WorkChanged(RunStep, frozen=True, kw_only=True, tag="run.changed"):
    """The files that changed during the run, against the run's commit."""

    diff: Text


class ForkFinished(Event, frozen=True, kw_only=True, tag="fork.finished"):
    run: str  # the original
    runner: str
    model: str | None
    outcome: Outcome
    usage: Usage
    reply: Text  # or the error
    diff: Text | None = None

    @property
    def stream(self) -> str:
        return "forks"
