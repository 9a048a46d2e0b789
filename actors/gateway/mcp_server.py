"""The MCP server that offers the tools, over HTTP or stdio."""

import json
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import structlog
from anyio import CapacityLimiter, to_thread
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Receive, Scope, Send

from fleetlog.actors.gateway.credentials import AuthenticatedClient
from fleetlog.actors.gateway.tools.catalogue import TOOLS, is_granted
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.endpoints import PngResult, ToolOrRoute
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.codec import encode
from fleetlog.events.release import RELEASE

Context = ServerRequestContext[Any, Any]

_INSTRUCTIONS = "Fleetlog runs a team of AI agents. These tools reach its tasks, memory, budget and history."
# Tools have their own pool of threads, so that those which wait do not block the checking of credentials.
_MAX_CONCURRENT_CALLS = 100


def mcp_server(instance: Instance, who: Callable[[Context], AuthenticatedClient]) -> Server[Any]:
    """Build the server. `who` gives the credential of each request."""
    threads = CapacityLimiter(_MAX_CONCURRENT_CALLS)

    async def list_tools(context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[_as_mcp_tool(tool) for tool in TOOLS.values() if is_granted(tool, who(context).tools)]
        )

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = instance, who(context), params.name, params.arguments or {}
        return await to_thread.run_sync(_call, *arguments, limiter=threads, abandon_on_cancel=True)

    return Server(
        "fleetlog", version=RELEASE, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve_stdio(instance: Instance, credential: AuthenticatedClient) -> None:
    server = mcp_server(instance, lambda _: credential)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _as_mcp_tool(tool: ToolOrRoute) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.reads_only, open_world_hint=False)
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)


def _call(
    instance: Instance, credential: AuthenticatedClient, name: str, arguments: dict[str, Any]
) -> types.CallToolResult:
    try:
        if name not in TOOLS:
            raise Refused(f"There is no tool {name[:60]!r}.{did_you_mean(name, TOOLS)}")
        if not is_granted(TOOLS[name], credential.tools):
            raise Refused(f"The operator has not given you {name}.")
        with credential.as_caller(instance) as caller:
            answer = TOOLS[name](caller, arguments)
            texts = (value for value in arguments.values() if isinstance(value, str))
            return _result(answer, None if TOOLS[name].reads_only else secret_notice(caller, *texts))
    except Refused as refusal:
        problem = str(refusal)
    except OSError as error:
        problem = f"The server could not do that: {error.strerror}."
    except Exception:  # noqa: BLE001 - the client gets an answer, and the operator the traceback
        structlog.get_logger().exception("a tool failed", tool=name)
        problem = "Fleetlog failed on that call. The fleet's log lines say why."
    return types.CallToolResult(content=[types.TextContent(type="text", text=problem)], is_error=True)


def _result(value: object, notice: str | None) -> types.CallToolResult:
    text = encode(value.data if isinstance(value, PngResult) else value).decode()
    if notice and text.startswith("{"):
        text = encode(json.loads(text) | {"notice": notice}).decode()
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text)]
    if isinstance(value, PngResult):
        # A client that gets structured content may show that alone.
        image = types.ImageContent(type="image", data=b64encode(value.png).decode(), mime_type="image/png")
        return types.CallToolResult(content=[image, *content])
    return types.CallToolResult(content=content, structured_content=json.loads(text) if text.startswith("{") else None)


def mcp_http_app(instance: Instance) -> ASGIApp:
    """Return the MCP server as an ASGI application."""
    server = mcp_server(instance, lambda context: context.request.state.principal)  # type: ignore[union-attr]

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        # With no sessions, every request shows its credential, and a restart of the gateway ends none.
        sessions = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with sessions.run():
            await sessions.handle_request(scope, receive, send)

    return handle
