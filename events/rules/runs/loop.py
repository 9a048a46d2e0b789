"""Where the built-in loop stands, folded from its steps. A live run and a resumed one take the same way."""

from collections.abc import Iterable

from msgspec import Struct, field

from fleetlog.events.event import Event
from fleetlog.events.rules.runs.prompt import BYTES_A_TOKEN
from fleetlog.events.runs import (
    ContextCompacted,
    ModelAnswered,
    ModelResponsePart,
    TextWritten,
    ToolCalled,
    ToolReturned,
)
from fleetlog.events.text import Text

_COMPACT_AT = 0.8


class ModelExchange(Struct):
    """An answer of the model, and what became of its calls."""

    answer: ModelAnswered
    begun: set[str] = field(default_factory=set)
    results: dict[str, ToolReturned] = field(default_factory=dict)

    @property
    def calls(self) -> list[ModelResponsePart]:
        return [part for part in self.answer.parts if part.kind == "call"]

    @property
    def size(self) -> int:
        return sum(part.text.size for part in self.answer.parts) + self.returned_size

    @property
    def returned_size(self) -> int:
        return sum(result.output.size for result in self.results.values())


class LoopState(Struct):
    summary: Text | None = None
    exchanges: list[ModelExchange] = field(default_factory=list)  # since the summary
    turns: int = 0

    def apply(self, step: Event) -> None:
        match step:
            case ModelAnswered():
                self.exchanges.append(ModelExchange(step))
                self.turns += 1
            case ToolCalled() if self.exchanges:
                self.exchanges[-1].begun.add(step.call)
            case ToolReturned() if self.exchanges and any(step.call == call.call for call in self.exchanges[-1].calls):
                self.exchanges[-1].results[step.call] = step
            case ContextCompacted():
                self.summary, self.exchanges = step.summary, []

    def next_call(self) -> tuple[ModelResponsePart, bool] | None:
        """The first call with no result, and whether it has begun. One that has was cut off, and must not run again."""
        last = self.exchanges[-1] if self.exchanges else None
        unanswered = (call for call in last.calls if call.call not in last.results) if last else iter(())
        return (call, call.call in last.begun) if last and (call := next(unanswered, None)) else None

    def reply(self) -> list[Text] | None:
        """The last answer's texts, if it called no tool."""
        if not self.exchanges or self.exchanges[-1].calls:
            return None
        return [part.text for part in self.exchanges[-1].answer.parts if part.kind == "text"]

    def tokens(self, prompt_bytes: int) -> int:
        """About how large the next request is. The provider's own count is used as far as it goes."""
        if self.exchanges and (counted := self.exchanges[-1].answer.context_tokens):
            return counted + self.exchanges[-1].returned_size // BYTES_A_TOKEN
        summary = self.summary.size if self.summary else 0
        return (prompt_bytes + summary + sum(exchange.size for exchange in self.exchanges)) // BYTES_A_TOKEN

    def is_crowded(self, prompt_bytes: int, window: int) -> bool:
        return bool(self.exchanges) and self.tokens(prompt_bytes) > window * _COMPACT_AT


def as_loop_steps(steps: Iterable[Event]) -> list[Event]:
    """An agent CLI's steps, as the built-in loop would have recorded them: one answer for each call."""
    steps, said, told = list(steps), list[ModelResponsePart](), list[Event]()
    if any(isinstance(step, ModelAnswered) for step in steps):
        return steps
    results = {step.call: step for step in steps if isinstance(step, ToolReturned)}
    for step in steps:
        if isinstance(step, TextWritten):
            said.append(ModelResponsePart(kind="text", text=step.text))
        elif isinstance(step, ToolCalled) and step.call in results:
            call = ModelResponsePart(kind="call", text=step.arguments, call=step.call, name=step.name)
            told += [ModelAnswered(run=step.run, parts=(*said, call)), step, results[step.call]]
            said = []
    return told


def settled(steps: list[Event]) -> list[Event]:
    """Up to the last result or summary. The model decides anew what came after, and no call counts as cut off."""
    ends = [number for number, step in enumerate(steps, 1) if isinstance(step, ToolReturned | ContextCompacted)]
    return steps[: max(ends, default=0)]
