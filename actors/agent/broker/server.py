"""The broker's MCP server. It answers only the run that it was started for."""

import hmac
from collections.abc import Mapping
from typing import Any

import uvicorn
from anyio import CapacityLimiter, to_thread
from mcp import types
from mcp.server.lowlevel import Server
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from fleetlog.actors.agent.broker.verbs import BrokerCommandSpec
from fleetlog.actors.agent.broker.workers import BrokerCommandRunner
from fleetlog.actors.instance.mcp_servers import TOKEN_HEADER
from fleetlog.events.errors import Refused
from fleetlog.events.release import RELEASE

_MOST_CALLS_AT_ONCE = 4
_LAST_CHARACTERS = 40_000


def serve(verbs: Mapping[str, BrokerCommandSpec], workers: BrokerCommandRunner, port: int, token: str) -> None:
    """Serve each verb as an MCP tool on a loopback port, to callers that have the token."""
    threads = CapacityLimiter(_MOST_CALLS_AT_ONCE)

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=name, description=verb.description, input_schema=verb.schema)
            for name, verb in verbs.items()
        ]
        return types.ListToolsResult(tools=tools)

    def call(name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            if name not in verbs:
                raise Refused(f"There is no command {name[:40]!r}. There are: {', '.join(verbs)}.")
            printed, ended = workers.run(verbs[name], verbs[name].effect(arguments))
        except (Refused, OSError) as refusal:
            return str(refusal), True
        how = f"Exit code {ended.code}." if ended.how == "exited" else "It ran out of time."
        return f"{printed[-_LAST_CHARACTERS:]}\n{ended.stderr}".strip() + f"\n[{how}]", bool(ended.code)

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        text, is_error = await to_thread.run_sync(call, params.name, params.arguments or {}, limiter=threads)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)

    server = Server[Any]("broker", version=RELEASE, on_list_tools=list_tools, on_call_tool=call_tool)
    inner = server.streamable_http_app(json_response=True, stateless_http=True)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        presented = Request(scope).headers.get(TOKEN_HEADER, "") if scope["type"] == "http" else token
        is_known = hmac.compare_digest(presented.encode(), token.encode())
        app = inner if is_known else PlainTextResponse("This broker serves another run.", 403)
        await app(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="warning", ws="none")
