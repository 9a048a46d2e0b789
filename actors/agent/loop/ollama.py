"""Ollama's own chat API. Its OpenAI route cannot set the window, and silently drops what does not fit."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import httpx2
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

Json = dict[str, Any]


class OllamaChat(Model[httpx2.AsyncClient]):
    """A pydantic-ai model that speaks Ollama's own chat API."""

    def __init__(self, name: str, url: str, key: str | None, http: httpx2.AsyncClient) -> None:
        super().__init__()
        self._name = name
        self._url = url.removesuffix("/v1")
        self._http = http
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._window = 0

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return "ollama"

    async def fit(self, window: int) -> tuple[int, bool]:
        """Limit the window to what the model really has. Return that, and whether the model can call tools."""
        async with self._post("show", {}) as response:
            shown = _decoded(self._name, await response.aread())
        lengths = [size for key, size in (shown.get("model_info") or {}).items() if key.endswith(".context_length")]
        self._window = min([window, *lengths[:1]])
        return self._window, "tools" in shown.get("capabilities", ["tools"])

    async def request(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ai.ModelResponse:
        async with self.request_stream(messages, model_settings, model_request_parameters) as stream:
            async for _ in stream:
                pass
        return stream.get()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: object = None,
    ) -> AsyncIterator[StreamedResponse]:
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in model_request_parameters.function_tools
        ]
        body = {
            "messages": [line for message in messages for line in _chat_messages(message)],
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "options": {"num_ctx": self._window},
            "truncate": False,
            "shift": False,
        }
        async with self._post("chat", body) as response:
            yield _OllamaStream(model_request_parameters, self._name, response)

    @asynccontextmanager
    async def _post(self, route: str, body: Json) -> AsyncIterator[httpx2.Response]:
        url = f"{self._url}/api/{route}"
        body = {"model": self._name, **body}
        try:
            async with self._http.stream("POST", url, json=body, headers=self._headers) as response:
                if response.is_success:
                    yield response
                    return
                detail = (await response.aread()).decode(errors="replace")
        except httpx2.TransportError as error:
            raise exceptions.ModelConnectionError(self._name, str(error) or type(error).__name__) from error
        if detail.startswith("{"):
            detail = str(_decoded(self._name, detail).get("error"))
        if "context" in detail and "exceed" in detail:
            raise exceptions.ModelContextWindowExceededError(self._name, detail)
        raise exceptions.ModelHTTPError(response.status_code, self._name, detail)


def _decoded(model: str, line: str | bytes) -> Json:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        raise exceptions.ModelConnectionError(model, "what came is not Ollama's JSON") from None


def _chat_messages(message: ai.ModelMessage) -> Iterator[Json]:
    if isinstance(message, ai.ModelResponse):
        calls = [
            {"function": {"name": call.tool_name, "arguments": call.args_as_dict()}} for call in message.tool_calls
        ]
        yield {"role": "assistant", "content": message.text or "", "thinking": message.thinking, "tool_calls": calls}
        return
    for part in message.parts:
        if isinstance(part, ai.SystemPromptPart):
            yield {"role": "system", "content": part.content}
        elif isinstance(part, ai.UserPromptPart):
            yield {"role": "user", **_content(part.content)}
        elif isinstance(part, ai.ToolReturnPart):
            yield {"role": "tool", "tool_name": part.tool_name, **_content(part.content)}


def _content(content: object) -> Json:
    items = content if isinstance(content, list) else [content]
    images = [item.base64 for item in items if isinstance(item, ai.BinaryContent)]
    return {"content": "\n".join(item for item in items if isinstance(item, str)), "images": images}


@dataclass
class _OllamaStream(StreamedResponse):
    """One streamed answer, parsed from Ollama's JSON lines."""

    name: str
    response: httpx2.Response
    began: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def _get_event_iterator(self) -> AsyncIterator[ai.ModelResponseStreamEvent]:
        parts = self._parts_manager
        rest = b""
        async for chunk in self.response.aiter_bytes():
            *lines, rest = (rest + chunk).split(b"\n")
            for found in (_decoded(self.name, line) for line in lines if line.strip()):
                if "error" in found:
                    raise exceptions.ModelServerError(self.name, str(found["error"]))
                message = found.get("message") or {}
                if thinking := message.get("thinking"):
                    for event in parts.handle_thinking_delta(vendor_part_id="thinking", content=thinking):
                        yield event
                if text := message.get("content"):
                    for event in parts.handle_text_delta(vendor_part_id="text", content=text):
                        yield event
                for call in message.get("tool_calls") or ():
                    name, arguments = call["function"]["name"], call["function"].get("arguments")
                    yield parts.handle_tool_call_part(vendor_part_id=None, tool_name=name, args=arguments)
                if found.get("done"):
                    self.finish_reason = "length" if found.get("done_reason") == "length" else "stop"
                    counts = found.get("prompt_eval_count", 0), found.get("eval_count", 0)
                    self._usage = RequestUsage(input_tokens=counts[0], output_tokens=counts[1])

    async def close_stream(self) -> None:
        await self.response.aclose()

    @property
    def model_name(self) -> str:
        return self.name

    @property
    def provider_name(self) -> str:
        return "ollama"

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self.began
