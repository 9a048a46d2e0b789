"""Run events. A run is one attempt by one runner: its start and end are in the agent's stream, its steps in its own."""

import re
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple

from fleetlog.events.event import AgentEvent, Event, run_stream
from fleetlog.events.money import CostFigures, format_cost
from fleetlog.events.origins import WorkOrigin
from fleetlog.events.settings import Mode, Sandbox
from fleetlog.events.text import Text

UNDOS = "undos"
DEFAULT_ACCOUNT = "default"  # the operator's own login to a CLI, or the fleet's key to a provider
FORK_PREFIX = "fork-"  # of the id under which a fork is charged

Outcome = Literal[
    "ok",
    "login",  # the backend refused the credential
    "quota",  # a usage or rate limit
    "overload",  # the backend is down or busy
    "timeout",  # silent or running for too long
    "crash",  # a non-zero exit, or output with no answer in it
    "missing",  # the program or the work directory is not there
    "capped",  # a limit on money, tokens, turns or repeats
    "suspended",  # background work met the hard cap or a day's cap, and goes on when that lifts
    "stopped",  # by a person
    "interrupted",  # the actor or the fleet ended first
]
RequestStage = Literal[
    "begun",  # the answer is on its way
    "answered",
    "goes_on",  # it is answered, and another request is sure to follow
]

# A negative amount would loosen a cap, and a huge one would overflow the views.
Tokens = Annotated[int, Meta(ge=0, le=10**12)]
Dollars = Annotated[float, Meta(ge=0, le=10**9)]


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run's tokens and cost. None means that the runner did not report a figure, which is not the same as zero."""

    input_tokens: Tokens | None = None  # those read from or written to a cache included
    cached_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cost_usd: Dollars | None = None
    billed_usd: Dollars | None = None  # of that cost. A subscription covers the rest, which is notional
    estimated_usd: Dollars | None = None  # of that cost, for want of a price or of a count of tokens

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def cost(self) -> str:
        return format_cost(self.cost_usd, self.billed_usd, self.estimated_usd)

    @property
    def figures(self) -> CostFigures:
        return CostFigures(cost_usd=self.cost_usd, billed_usd=self.billed_usd, estimated_usd=self.estimated_usd)

    def __add__(self, other: "Usage") -> "Usage":
        figures = zip(self.__struct_fields__, astuple(self), astuple(other), strict=True)
        return Usage(**{name: b if a is None else a + (b or 0) for name, a, b in figures})


class Prompt(Struct, frozen=True, kw_only=True):
    """A run's system prompt and user prompt. Each is exactly its parts, joined with nothing between them."""

    system: tuple[Text, ...]
    user: tuple[Text, ...]


def run_id(trigger: int, attempt: int) -> str:
    """Return a run's id: r42, r42-2, r42-3.

    A run is named after the seq of the event that triggered it, so the log finds it with no index.
    """
    return f"r{trigger}" if attempt == 1 else f"r{trigger}-{attempt}"


def trigger_seq(run: str) -> int | None:
    """Return the seq that a run is named after, or None if this is no run's id."""
    return int(found[1]) if (found := re.fullmatch(r"r(\d{1,15})(-\d+)?", run)) else None


class RunStarted(AgentEvent, frozen=True, kw_only=True, tag="run.started"):
    """The start of a run, with its backend, its folder and its whole prompt."""

    run: str
    trigger: int  # the seq of the message or job that it serves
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
    continues: str | None = None  # the last run of the session that it is to resume
    account: str = DEFAULT_ACCOUNT
    project: str | None = None  # the operator's folder that it works for, even where a worktree stands for that
    work_origin: WorkOrigin | None = None


class SessionProgress(Struct, frozen=True, omit_defaults=True):
    """What a run has added to a session."""

    begins: bool = False  # the session is a new one
    context_tokens: int = 0  # how much of the context window the session takes now
    size: int = 0  # in bytes, of that and of its tools' results


class RunFinished(AgentEvent, frozen=True, kw_only=True, tag="run.finished"):
    """The end of a run, with its outcome, its usage, and its reply or error."""

    run: str
    outcome: Outcome
    usage: Usage = Usage()
    model: str | None = None  # as the runner named it
    reply: Text | None = None
    error: Text | None = None
    drained: bool = False  # interrupted by `down`, which uses up no retry
    retry_at: datetime | None = None  # when a spent quota resets, if the backend said
    partial: Text | None = None  # the last words of a run that gave no reply
    session: SessionProgress | None = None


class RunStepEvent(Event, frozen=True):
    """The base of events in one run's stream."""

    run: str

    @property
    def stream(self) -> str:
        return run_stream(self.run)


class ModelTextWritten(RunStepEvent, frozen=True, kw_only=True, tag="run.text"):
    """A complete block of text that the model wrote."""

    text: Text


class ToolCalled(RunStepEvent, frozen=True, kw_only=True, tag="run.tool_called"):
    """The start of a tool call."""

    call: str
    name: str
    arguments: Text  # JSON


class ToolReturned(RunStepEvent, frozen=True, kw_only=True, tag="run.tool_returned"):
    """The result of a tool call."""

    call: str
    output: Text
    is_error: bool = False
    seconds: float | None = None  # that it took, from a runner that reports a call only with its result


class ModelResponsePart(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One part of a model's response: text, thinking or a tool call."""

    kind: Literal["text", "thinking", "call"]
    text: Text  # for a call, its arguments as JSON
    call: str = ""
    name: str = ""
    echo: Text | None = None  # JSON that the provider wants back with it, such as a signature


class ModelAnswered(RunStepEvent, frozen=True, kw_only=True, tag="run.answered"):
    """One response of the model in the built-in loop. Each of its calls gets a `run.tool_called` only as it begins."""

    parts: tuple[ModelResponsePart, ...]
    context_tokens: int | None = None  # how much of the context window the request and this response took


class ContextCompacted(RunStepEvent, frozen=True, kw_only=True, tag="run.compacted"):
    """A summary that the model gets from here on in place of the earlier steps."""

    summary: Text
    tokens_before: int


class RunResumed(RunStepEvent, frozen=True, kw_only=True, tag="run.resumed"):
    """A link to an earlier attempt, whose steps count as this run's first. It commits with the run's start."""

    earlier: str


class ReplyNoticeAdded(RunStepEvent, frozen=True, kw_only=True, tag="run.noted"):
    """A notice for whoever reads the run's answer."""

    text: Text


class RunEnvironmentReady(RunStepEvent, frozen=True, kw_only=True, tag="run.equipped"):
    """The sandbox, network access and assets that a run was given."""

    sandbox: Sandbox
    network: bool
    origins: dict[str, str]  # the layer of each skill, subagent and sidecar


class SlashCommandExpanded(RunStepEvent, frozen=True, kw_only=True, tag="run.command"):
    """The text that a slash command added to the end of the prompt.

    It is a step of its own because the command's shell blocks can run only once the run has begun.
    """

    name: str
    text: Text


class WorktreeCheckedOut(RunStepEvent, frozen=True, kw_only=True, tag="run.checked_out"):
    """The branch and commit of a run's worktree, which is made after the run's start since that can take a fetch."""

    branch: str
    commit: str
    repository: str | None = None
    folder: str | None = None  # of the worktree, which holds the run's work directory
    is_merging: bool = False  # the agent finds conflicts to resolve


class RunBriefed(RunStepEvent, frozen=True, kw_only=True, tag="run.briefed"):
    """What was put before the prompt once the run had begun, such as the failing tests, or a recap.

    A run that had to give up its session has a second one, which takes the place of the first.
    """

    parts: tuple[Text, ...]


class MeteredRequest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One request to a model, with all that is known of its own usage so far."""

    number: int  # among the run's requests, from 1
    provider: str = ""
    model: str | None = None
    usage: Usage = Usage()
    replaces: tuple[int, ...] = ()  # the requests that were only presumed, while the runner showed none


class UsageReported(RunStepEvent, frozen=True, kw_only=True, tag="run.usage"):
    """The run's usage so far, so that a run that is cut off still has a known cost."""

    usage: Usage
    stage: RequestStage = "answered"  # of the latest request
    request: MeteredRequest | None = None  # that request. Only logs of format 1 lack it


class RunDiffRecorded(RunStepEvent, frozen=True, kw_only=True, tag="run.changed"):
    """The difference between the files before the run and after it."""

    diff: Text
    checkout: str | None = None  # the operator's folder that the paths count from, even where a worktree stood for it
    files: Text | None = None  # their paths, one a line


class RunDiffSkipped(RunStepEvent, frozen=True, kw_only=True, tag="run.unrecorded"):
    """The reason why what a run changed could not be recorded."""

    reason: Text


class RunUndone(Event, frozen=True, kw_only=True, tag="undo.applied"):
    """The reversal of what a run, or an earlier undo, changed in the operator's files."""

    undo: str  # its own id
    undoes: str
    run: str  # the run at the start of that chain
    checkout: str
    diff: Text

    @property
    def stream(self) -> str:
        return UNDOS


class RerunFinished(Event, frozen=True, kw_only=True, tag="fork.finished"):
    """The result of a fork, which is a second try at a past run."""

    run: str  # the original
    runner: str
    model: str | None
    outcome: Outcome
    usage: Usage
    reply: Text  # or the error
    diff: Text | None = None
    fork: str | None = None  # the id under which it was charged

    @property
    def stream(self) -> str:
        return "forks"
