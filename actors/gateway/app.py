"""The gateway's ASGI application, with every route."""

from functools import partial

import structlog
from anyio import to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from fleetlog.actors.gateway.api.catalogue import ENDPOINTS
from fleetlog.actors.gateway.bodies import decode_body
from fleetlog.actors.gateway.chat import post_chat
from fleetlog.actors.gateway.events import stream_events
from fleetlog.actors.gateway.executor import GatewayOperationRunner
from fleetlog.actors.gateway.messages import post_message
from fleetlog.actors.gateway.middleware import AccessMiddleware, error_response
from fleetlog.actors.gateway.oauth import OAuthServer
from fleetlog.actors.gateway.openapi import openapi_document
from fleetlog.actors.gateway.web import routes as web
from fleetlog.actors.gateway.web.pages.catalogue import PAGES
from fleetlog.actors.gateway.webhook import linear_webhook
from fleetlog.actors.gateway.writes import IdempotentWrites
from fleetlog.actors.operations.as_seen import ChangedMeanwhile
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.accepting import MergeTester
from fleetlog.actors.operations.endpoints import FileResult, PngResult, ToolOrRoute
from fleetlog.actors.operations.status.liveness import fleet_faults
from fleetlog.events.errors import NotFound, Refused, StorageError
from fleetlog.events.log.codec import encode
from fleetlog.events.runners import traits_of


class _McpEndpoint:
    """The `/mcp` route, which loads the MCP SDK at the first call unless an agent is known to need it.

    The SDK takes a second to load, and much memory.
    """

    def __init__(self, executor: GatewayOperationRunner, *, is_needed: bool) -> None:
        self._executor = executor
        self._handle = self._load() if is_needed else None

    def _load(self) -> ASGIApp:
        from fleetlog.actors.gateway.mcp_server import mcp_http_app

        return mcp_http_app(self._executor.instance)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._handle = self._handle or await to_thread.run_sync(self._load)
        await self._handle(scope, receive, send)


def _health(caller: Caller) -> JSONResponse:
    """Say whether the fleet's work is moving. Anyone may ask, so the reason is left to `status`."""
    if fleet_faults(caller.instance):
        return JSONResponse({"status": "unhealthy"}, 503)
    return JSONResponse({"status": "ok"})


def application(caller: Caller, tester: MergeTester) -> Starlette:
    executor = GatewayOperationRunner(caller)
    uses_mcp = any(traits_of(agent_settings.runner).uses_mcp for agent_settings in caller.settings.agents.values())
    mcp = _McpEndpoint(executor, is_needed=uses_mcp)
    call_endpoint = partial(_call, executor, IdempotentWrites(), tester)
    routes = [
        Route("/api/health", lambda _: _health(caller)),
        Route("/metrics", partial(_metrics, executor)),
        Route("/api/openapi.json", lambda _: JSONResponse(openapi_document())),
        Route("/api/messages", partial(post_message, executor), methods=["POST"]),
        Route("/api/events", partial(stream_events, executor)),
        Route("/api/chat", partial(post_chat, executor), methods=["POST"]),
        *(
            Route(path, partial(call_endpoint, call), methods=["GET" if call.reads_only else "POST"])
            for path, call in (*ENDPOINTS, *PAGES)
        ),
        *web.routes(executor),
        Route("/webhooks/linear", partial(linear_webhook, executor), methods=["POST"]),
        *(Route(path, mcp, methods=["POST"]) for path in ("/mcp", "/mcp/")),
        *OAuthServer(executor).routes(),
    ]
    handlers = {Refused: _refused, HTTPException: _refused, Exception: _failed}
    return Starlette(routes=routes, middleware=[Middleware(AccessMiddleware, executor)], exception_handlers=handlers)


async def _call(
    executor: GatewayOperationRunner, writes: IdempotentWrites, tester: MergeTester, call: ToolOrRoute, request: Request
) -> Response:
    given = await decode_body(request, dict[str, object], "the arguments") if await request.body() else {}

    def answer() -> object:
        with request.state.principal.as_caller(executor.instance) as caller:
            arguments = {**request.query_params, **given, **request.path_params}
            if call.reads_only or not (typed_key := request.headers.get("idempotency-key")):
                return call(caller, arguments, key=None, tester=tester)
            path = request.url.path
            return writes.once(
                caller.log, path, typed_key, arguments, lambda key: call(caller, arguments, key=key, tester=tester)
            )

    result = await to_thread.run_sync(answer)
    if isinstance(result, PngResult):
        return Response(result.png, media_type="image/png")
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    if isinstance(result, FileResult):
        return Response(result.body, media_type="application/octet-stream", headers=headers)
    return Response(encode(result), media_type="application/json", headers=headers)


def _metrics(executor: GatewayOperationRunner, request: Request) -> Response:
    from fleetlog.actors.gateway.metrics import render_metrics

    with request.state.principal.as_caller(executor.instance) as caller:
        return Response(render_metrics(caller), media_type="text/plain; version=0.0.4")


def _refused(_request: Request, refusal: Exception) -> Response:
    if isinstance(refusal, HTTPException):
        message = f"{refusal.detail}. /api/openapi.json lists the routes."
        return error_response(refusal.status_code, message, dict(refusal.headers or {}))
    if isinstance(refusal, StorageError):
        return error_response(503, str(refusal))
    if isinstance(refusal, ChangedMeanwhile):
        return error_response(409, str(refusal))
    return error_response(404 if isinstance(refusal, NotFound) else 400, str(refusal))


def _failed(request: Request, error: Exception) -> Response:
    structlog.get_logger().error("a route failed", path=request.url.path[:100], exc_info=error)
    return error_response(500, "Fleetlog failed on that call. The fleet's log lines say why.")
