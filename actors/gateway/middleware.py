"""Stands before every route: the Host and Origin, the credential, and the body's size, in that order."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import structlog
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fleetlog.actors.gateway.executor import OperationExecutor
from fleetlog.actors.gateway.principals import identify
from fleetlog.actors.instance.run_tokens import gateway_url
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.settings import ClusterSettings, HttpSettings

MAX_BODY_BYTES = 4 * 2**20
_MAX_PUBLIC_BODY_BYTES = 2**20
# A webhook's signature is its credential.
_PUBLIC = ("/api/health", "/webhooks/linear", "/oauth/register", "/oauth/authorize", "/oauth/token")
_SIGN_IN = ("/", "/app/sign-in")
_DISCOVERY = "/.well-known/"
_ALONE = ClusterSettings()
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def error(status: int, text: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": text}, status, headers)


def denied(request: Request, reason: str) -> None:
    """Behind a tunnel the peer is the tunnel, and the forwarded address is only what the request claims."""
    forwarded = request.headers.get("x-forwarded-for", "")[:200] or None
    peer = request.client.host if request.client else None
    structlog.get_logger().warning(
        "denied", reason=reason, path=request.url.path[:100], address=forwarded or peer, peer=peer
    )


def base_url(request: Request, http: HttpSettings) -> str:
    """The address that this caller knows the gateway by. A tunnel may pass its own Host on, or put the local one."""
    host, public = request.headers.get("host", ""), http.public_base
    is_forwarded = any(name.startswith(("x-forwarded-", "forwarded")) for name in request.headers)
    return public if public and (is_forwarded or _name(f"//{host}") == _name(public)) else f"http://{host}"


class AccessMiddleware:
    def __init__(self, app: ASGIApp, executor: OperationExecutor) -> None:
        self._app, self._executor = app, executor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        is_public = scope["path"] in (*_PUBLIC, *_SIGN_IN) or scope["path"].startswith((_DISCOVERY, "/static/"))
        if refusal := await self._executor(lambda caller: _refusal(caller, request, is_public)):
            return await refusal(scope, receive, send)
        limit, body = _MAX_PUBLIC_BODY_BYTES if is_public else MAX_BODY_BYTES, bytearray()
        declared = request.headers.get("content-length", "")
        is_too_long = declared.isdecimal() and int(declared) > limit
        while not is_too_long:
            if (message := await receive())["type"] != "http.request":
                return None
            body += message.get("body", b"")
            is_too_long = len(body) > limit
            if not message.get("more_body"):
                break
        if is_too_long:
            denied(request, "a body over the limit")
            return await error(413, f"The body is over the limit of {limit // 2**20} MiB. Send less.")(
                scope, receive, send
            )
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, again, send)


def _refusal(fleet: OpenInstance, request: Request, is_public: bool) -> Response | None:
    http, host, origin = fleet.settings.http, request.headers.get("host", ""), request.headers.get("origin")
    request.state.base_url = base_url(request, http)
    for_nodes = (
        urlsplit(gateway_url(fleet.instance, for_nodes=True) or "") if fleet.settings.cluster != _ALONE else None
    )
    if for_nodes and request.scope.get("server") == (for_nodes.hostname, for_nodes.port):
        if request.scope["path"] != "/mcp":
            return error(404, "This port serves only /mcp, for the runs of other nodes.")
    elif not _is_own_host(_name(f"//{host}"), http):
        denied(request, "wrong Host")
        return error(421, "This server does not go by that Host. Behind a tunnel, set http.public_url.")
    if origin is not None and (_authority(origin) or "") not in (host.lower(), _authority(http.public_url or "")):
        denied(request, "wrong Origin")
        return error(403, "A page of another origin may not call this server.")
    if is_public:
        return None
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if not (principal := identify(fleet, token.strip()) if scheme.lower() == "bearer" and token.strip() else None):
        denied(request, "wrong credential" if token else "no credential")
        challenge = f'Bearer resource_metadata="{request.state.base_url}{_DISCOVERY}oauth-protected-resource/mcp"'
        return error(
            401, "Send `Authorization: Bearer` with the fleet's key or a token.", {"www-authenticate": challenge}
        )
    if not principal.is_operator and request.scope["path"] not in ("/mcp", "/mcp/"):
        denied(request, "a token for /mcp only")
        return error(403, "That token opens only /mcp.")
    request.state.principal, request.state.token = principal, token.strip()
    return None


def _name(url: str) -> str | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        return None if parts.username is not None or parts.port == 0 else parts.hostname
    return None


def _authority(url: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(url).netloc.lower() or None
    return None


def _is_own_host(name: str | None, http: HttpSettings) -> bool:
    """Another site can point its own name at this machine. It cannot do that with a bare address."""
    if not name:
        return False
    if name in (*_LOOPBACK, http.host.lower(), _name(http.public_url or "")):
        return True
    if http.host in _LOOPBACK:
        return False
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name == socket.gethostname().lower()
