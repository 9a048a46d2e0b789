"""A run's recorded steps as messages for a model, and a model's answer as a step."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_ai import messages as ai

from fleetlog.actors.agent.loop.tool import picture, shortened
from fleetlog.actors.agent.runners.protocol import RunRequest
from fleetlog.events.errors import Refused
from fleetlog.events.rules.runs.loop import LoopState, ModelExchange
from fleetlog.events.rules.runs.prompt import BYTES_A_TOKEN
from fleetlog.events.runs import ModelAnswered, ModelResponsePart
from fleetlog.events.text import Text

# What tools showed the model, by call. The log only names them, so a resumed run has to read one again.
Pictures = dict[str, tuple[ai.BinaryContent, ...]]

WORDING: dict[str, str] = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
_ECHOED = ("id", "signature", "provider_name", "provider_details")


def messages(request: RunRequest, progress: LoopState, pictures: Pictures) -> list[ai.ModelMessage]:
    summary = WORDING["summary"] + progress.summary.said if progress.summary else ""
    opening = ai.UserPromptPart([*map(_attached, request.images), request.user + summary])
    found: list[ai.ModelMessage] = [ai.ModelRequest([ai.SystemPromptPart(request.system), opening])]
    for exchange in progress.exchanges:
        parts = [_restored(part) for part in exchange.answer.parts]
        provider = next((part.provider_name for part in parts if part.provider_name), None)
        found += [ai.ModelResponse(parts, provider_name=provider), ai.ModelRequest([*_results(exchange, pictures)])]
    return found


def _attached(file: Path) -> ai.UserContent:
    try:
        return picture(file)
    except (Refused, OSError) as error:
        return f"({file.name} cannot be shown: {error})"


def _results(exchange: ModelExchange, pictures: Pictures) -> Iterator[ai.ToolReturnPart]:
    for call in exchange.calls:
        result, shown = exchange.results[call.call], pictures.get(call.call)
        content = [result.output.said, *shown] if shown else result.output.said
        yield ai.ToolReturnPart(call.name, content, call.call, outcome="failed" if result.is_error else "success")


def _restored(part: ModelResponsePart) -> ai.TextPart | ai.ThinkingPart | ai.ToolCallPart:
    echo: dict[str, Any] = {}
    with suppress(ValueError):  # it was erased
        echo = json.loads(part.echo.said) if part.echo else {}
    if part.kind == "call":
        return ai.ToolCallPart(part.name, part.text.said, part.call, **echo)
    return (ai.TextPart if part.kind == "text" else ai.ThinkingPart)(part.text.said, **echo)


def recorded(run: str, response: ai.ModelResponse) -> ModelAnswered:
    parts = list[ModelResponsePart]()
    for part in response.parts:
        facts = {name: value for name in _ECHOED if (value := getattr(part, name, None))}
        echo = Text.of(json.dumps(facts, default=str)) if facts.keys() - {"provider_name"} else None
        if isinstance(part, ai.ToolCallPart):
            # Some servers give every call of an answer one id.
            call = part.tool_call_id + f"_{len(parts)}" * any(each.call == part.tool_call_id for each in parts)
            arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {}, ensure_ascii=False)
            name = Text.of(part.tool_name[:128]).said
            parts.append(
                ModelResponsePart(kind="call", text=Text.of(arguments or "{}"), call=call, name=name, echo=echo)
            )
        elif isinstance(part, ai.ThinkingPart):
            parts.append(ModelResponsePart(kind="thinking", text=Text.of(part.content), echo=echo))
        elif isinstance(part, ai.TextPart) and part.content.strip():
            parts.append(ModelResponsePart(kind="text", text=Text.of(part.content), echo=echo))
    return ModelAnswered(run=run, parts=tuple(parts), context_tokens=response.usage.total_tokens or None)


def to_summarise(request: RunRequest, progress: LoopState, window: int) -> list[ai.ModelMessage]:
    """As plain text, and cut to fit, since the steps themselves may not."""
    steps = [progress.summary.said] if progress.summary else []
    for exchange in progress.exchanges:
        steps += [f"{part.name} {part.text.said}".strip() for part in exchange.answer.parts if part.kind != "thinking"]
        steps += [f"Result: {result.output.said}" for result in exchange.results.values()]
    room = window * BYTES_A_TOKEN // 2
    each = room
    while sum(min(len(step.encode()), each) for step in steps) > room:
        each = each * 3 // 4
    work = shortened(request.user, room // 4)
    asked = WORDING["steps"].format(work=work, steps="\n\n".join(shortened(step, each) for step in steps))
    return [ai.ModelRequest([ai.SystemPromptPart(WORDING["summarise"]), ai.UserPromptPart(asked)])]
