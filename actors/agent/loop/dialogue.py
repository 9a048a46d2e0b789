"""A run's recorded steps as messages for a model, and a model's answer as a step."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_ai import messages as ai

from fleetlog.actors.agent.loop.tool import read_picture, shortened
from fleetlog.actors.agent.runners.protocol import RunRequest
from fleetlog.events.errors import Refused
from fleetlog.events.rules.runs.loop import AgentLoopState, ToolCallRound
from fleetlog.events.rules.runs.prompt import BYTES_PER_TOKEN
from fleetlog.events.runs import ModelAnswered, ModelResponsePart
from fleetlog.events.sessions import ModelPrompted
from fleetlog.events.text import Text

# What tools showed the model, by call. The log only names them, so a resumed run has to read one again.
Pictures = dict[str, tuple[ai.BinaryContent, ...]]

WORDING: dict[str, str] = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
_ECHOED = ("id", "signature", "provider_name", "provider_details")


def messages(request: RunRequest, state: AgentLoopState, pictures: Pictures) -> list[ai.ModelMessage]:
    """Build the messages of the next model request: each prompt, and each answer with its tools' results."""
    found: list[ai.ModelMessage] = []
    said: list[ai.ModelRequestPart] = [ai.SystemPromptPart(request.system)]
    summary = WORDING["summary"] + state.summary.content if state.summary else ""
    for exchange in state.exchanges:
        parts = [_restored(part) for part in exchange.answer.parts]
        provider = next((part.provider_name for part in parts if part.provider_name), None)
        found += [
            ai.ModelRequest([*said, *_prompts(exchange.prompts, summary)]),
            ai.ModelResponse(parts, provider_name=provider),
        ]
        said, summary = [*_results(exchange, pictures)], ""
    return [*found, ai.ModelRequest([*said, *_prompts(state.prompts, summary)])]


def _prompts(prompts: Sequence[ModelPrompted], summary: str) -> list[ai.UserPromptPart]:
    images = (_attached(Path(image)) for prompt in prompts for image in prompt.images)
    text = "\n\n".join(prompt.text.content for prompt in prompts) + summary
    return [ai.UserPromptPart([*images, text])] if prompts else []


def _attached(file: Path) -> ai.UserContent:
    try:
        return read_picture(file)
    except (Refused, OSError) as error:
        return f"({file.name} cannot be shown: {error})"


def _results(exchange: ToolCallRound, pictures: Pictures) -> Iterator[ai.ToolReturnPart]:
    for call in exchange.calls:
        if not (result := exchange.results.get(call.call)):  # its turn was stopped
            yield ai.ToolReturnPart(call.name, WORDING["cut_off"], call.call, outcome="failed")
            continue
        shown = pictures.get(call.call)
        content = [result.output.content, *shown] if shown else result.output.content
        yield ai.ToolReturnPart(call.name, content, call.call, outcome="failed" if result.is_error else "success")


def _restored(part: ModelResponsePart) -> ai.TextPart | ai.ThinkingPart | ai.ToolCallPart:
    """Turn a recorded part of an answer back into the form that the provider gave it."""
    echo: dict[str, Any] = {}
    with suppress(ValueError):  # it was erased
        echo = json.loads(part.echo.content) if part.echo else {}
    if part.kind == "call":
        return ai.ToolCallPart(part.name, part.text.content, part.call, **echo)
    return (ai.TextPart if part.kind == "text" else ai.ThinkingPart)(part.text.content, **echo)


def to_step(run: str, response: ai.ModelResponse) -> ModelAnswered:
    """Turn a model's answer into the step that records it."""
    parts = list[ModelResponsePart]()
    for part in response.parts:
        echoed = {name: value for name in _ECHOED if (value := getattr(part, name, None))}
        echo = Text.of(json.dumps(echoed, default=str)) if echoed.keys() - {"provider_name"} else None
        if isinstance(part, ai.ToolCallPart):
            call = part.tool_call_id
            if any(each.call == call for each in parts):  # some servers give every call of an answer one id
                call += f"_{len(parts)}"
            arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {}, ensure_ascii=False)
            name = Text.of(part.tool_name[:128]).content
            parts.append(
                ModelResponsePart(kind="call", text=Text.of(arguments or "{}"), call=call, name=name, echo=echo)
            )
        elif isinstance(part, ai.ThinkingPart):
            parts.append(ModelResponsePart(kind="thinking", text=Text.of(part.content), echo=echo))
        elif isinstance(part, ai.TextPart) and part.content.strip():
            parts.append(ModelResponsePart(kind="text", text=Text.of(part.content), echo=echo))
    return ModelAnswered(run=run, parts=tuple(parts), context_tokens=response.usage.total_tokens or None)


def summary_request(request: RunRequest, state: AgentLoopState, window: int) -> list[ai.ModelMessage]:
    """Build the request for a summary of the steps.

    They go as plain text and are cut to fit, since the steps themselves may not.
    """
    steps = [state.summary.content] if state.summary else []
    for exchange in state.exchanges:
        steps += [f"Request: {prompt.text.content}" for prompt in exchange.prompts if prompt not in state.request]
        steps += [
            f"{part.name} {part.text.content}".strip() for part in exchange.answer.parts if part.kind != "thinking"
        ]
        steps += [f"Result: {result.output.content}" for result in exchange.results.values()]
    total_bytes = window * BYTES_PER_TOKEN // 2
    step_bytes = total_bytes
    while sum(min(len(step.encode()), step_bytes) for step in steps) > total_bytes:
        step_bytes = step_bytes * 3 // 4
    work = shortened(request.user, total_bytes // 4)
    prompt = WORDING["steps"].format(work=work, steps="\n\n".join(shortened(step, step_bytes) for step in steps))
    return [ai.ModelRequest([ai.SystemPromptPart(WORDING["summarise"]), ai.UserPromptPart(prompt)])]
