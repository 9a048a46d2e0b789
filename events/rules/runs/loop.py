"""The state of the built-in loop, folded from its steps, so that a live run and a resumed one use the same code."""

from collections.abc import Iterable

from msgspec import Struct, field

from fleetlog.events.event import Event
from fleetlog.events.rules.runs.prompt import BYTES_PER_TOKEN
from fleetlog.events.runs import (
    ContextCompacted,
    ModelAnswered,
    ModelResponsePart,
    ModelTextWritten,
    ToolCalled,
    ToolReturned,
)
from fleetlog.events.sessions import ModelPrompted, RunSteered
from fleetlog.events.text import Text

_COMPACT_AT = 0.8


class ToolCallRound(Struct):
    """One response of the model, and the results of its tool calls."""

    answer: ModelAnswered
    prompts: list[ModelPrompted] = field(default_factory=list)  # what was said to the model before it
    begun: set[str] = field(default_factory=set)
    results: dict[str, ToolReturned] = field(default_factory=dict)

    @property
    def calls(self) -> list[ModelResponsePart]:
        return [part for part in self.answer.parts if part.kind == "call"]

    @property
    def size(self) -> int:
        said = sum(prompt.text.size for prompt in self.prompts) + sum(part.text.size for part in self.answer.parts)
        return said + self.returned_size

    @property
    def returned_size(self) -> int:
        return sum(result.output.size for result in self.results.values())


class AgentLoopState(Struct):
    """The built-in loop's context: the latest summary, and the exchanges since."""

    summary: Text | None = None
    exchanges: list[ToolCallRound] = field(default_factory=list)  # since the summary
    prompts: list[ModelPrompted] = field(default_factory=list)  # since the last exchange
    request: list[ModelPrompted] = field(default_factory=list)  # this turn's prompt and steers, which a summary keeps
    turns: int = 0  # responses to that request

    def apply(self, step: Event) -> None:
        match step:
            case ModelPrompted():
                self.prompts.append(step)
                self.request, self.turns = [step], 0
            case RunSteered(run=run, parts=parts):
                steer = ModelPrompted(run=run, text=Text.of("".join(part.content for part in parts)))
                self.prompts.append(steer)
                self.request.append(steer)
            case ModelAnswered():
                self.exchanges.append(ToolCallRound(step, self.prompts))
                self.prompts = []
                self.turns += 1
            case ToolCalled() if self.exchanges:
                self.exchanges[-1].begun.add(step.call)
            case ToolReturned() if self.exchanges and any(step.call == call.call for call in self.exchanges[-1].calls):
                self.exchanges[-1].results[step.call] = step
            case ContextCompacted():
                self.summary = step.summary
                self.exchanges, self.prompts = [], list(self.request)

    def next_call(self) -> tuple[ModelResponsePart, bool] | None:
        """Return the first tool call with no result, and whether it has begun.

        A call that has begun was cut off, and must not run again.
        """
        if not self.exchanges or self.prompts:
            return None
        last = self.exchanges[-1]
        for call in last.calls:
            if call.call not in last.results:
                return call, call.call in last.begun
        return None

    def reply(self) -> list[Text] | None:
        """Return the texts of the last response, or None if there is none or it called a tool."""
        if not self.exchanges or self.exchanges[-1].calls or self.prompts:
            return None
        return [part.text for part in self.exchanges[-1].answer.parts if part.kind == "text"]

    def tokens(self, prompt_bytes: int) -> int:
        """Estimate the tokens of the next request, using the provider's own count as far as it goes."""
        unsent = sum(prompt.text.size for prompt in self.prompts)
        if self.exchanges and (counted := self.exchanges[-1].answer.context_tokens):
            return counted + (self.exchanges[-1].returned_size + unsent) // BYTES_PER_TOKEN
        summary = self.summary.size if self.summary else 0
        return (prompt_bytes + summary + unsent + sum(exchange.size for exchange in self.exchanges)) // BYTES_PER_TOKEN

    def needs_compaction(self, prompt_bytes: int, window: int) -> bool:
        """Return whether the context is full enough to be compacted."""
        return bool(self.exchanges) and self.tokens(prompt_bytes) > window * _COMPACT_AT


def as_loop_steps(steps: Iterable[Event]) -> list[Event]:
    """Convert an agent CLI's steps to those that the built-in loop would have recorded: one response for each call."""
    steps = list(steps)
    if any(isinstance(step, ModelAnswered) for step in steps):
        return steps
    text_parts: list[ModelResponsePart] = []
    converted: list[Event] = []
    results = {step.call: step for step in steps if isinstance(step, ToolReturned)}
    for step in steps:
        if isinstance(step, ModelTextWritten):
            text_parts.append(ModelResponsePart(kind="text", text=step.text))
        elif isinstance(step, ToolCalled) and step.call in results:
            call = ModelResponsePart(kind="call", text=step.arguments, call=step.call, name=step.name)
            converted += [ModelAnswered(run=step.run, parts=(*text_parts, call)), step, results[step.call]]
            text_parts = []
    return converted


def through_last_result(steps: list[Event]) -> list[Event]:
    """Return the steps up to the last tool result or summary.

    The model decides anew what came after, and no call counts as cut off.
    """
    ends = [number for number, step in enumerate(steps, 1) if isinstance(step, ToolReturned | ContextCompacted)]
    return steps[: max(ends, default=0)]
