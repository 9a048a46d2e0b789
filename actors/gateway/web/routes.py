"""The web app's files, its sign-in, and its live signals. The files hold no data, and so need no credential."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fleetlog.actors.gateway.bodies import decode_body
from fleetlog.actors.gateway.credentials import identify
from fleetlog.actors.gateway.executor import GatewayOperationRunner
from fleetlog.actors.gateway.middleware import log_denial
from fleetlog.actors.gateway.streams import event_stream
from fleetlog.actors.operations.access import browsers
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.events.control import CONTROL
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.live import LogGrowthNotice, TextDelta
from fleetlog.events.log.protocol import EventFilter
from fleetlog.events.web import WEB

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
_HEADERS = {
    # Trusted types with no policy: the browser itself refuses any text that would be parsed as HTML.
    "content-security-policy": "default-src 'self'; img-src 'self' blob:; object-src 'none'; base-uri 'none';"
    " form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
_MAX_STREAMS = 1000
_RECHECK_S = 60
_JOIN_S = 0.008  # deltas that come sooner than this after a batch go out together, since a browser pays by the packet
_QUIET_S = 5  # how long an idle stream sleeps, and so how late it notices that its page has left


class SignInBody(Struct, frozen=True):
    """The body of a sign-in: the code from a link that `fleetlog web` printed."""

    code: str


def routes(executor: GatewayOperationRunner) -> list[Route]:
    files = {file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*") if file.suffix in _TYPES}

    async def serve(request: Request) -> Response:
        if not (file := files.get(request.path_params.get("name", "index.html"))):
            raise NotFound("The web app has no such file.")
        return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers=_HEADERS)

    return [
        Route("/", serve),
        Route("/static/{name:path}", serve),
        Route("/app/sign-in", partial(_sign_in, executor), methods=["POST"]),
        Route("/app/sign-out", partial(_sign_out, executor), methods=["POST"]),
        Route("/app/live", lambda request: event_stream(executor.instance, partial(_live, request.state.token))),
    ]


async def _sign_in(executor: GatewayOperationRunner, request: Request) -> Response:
    """Exchange a link's code for a token.

    It is no cookie, which a browser would also send to the host's other ports.
    """
    body = await decode_body(request, SignInBody, "a code")
    try:
        return JSONResponse({"token": await executor(lambda caller: browsers.sign_in(caller, body.code))})
    except Refused:
        log_denial(request, "a sign-in link that is not valid")
        raise


async def _sign_out(executor: GatewayOperationRunner, request: Request) -> Response:
    await executor(lambda caller: browsers.sign_out(caller, request.state.token))
    return JSONResponse({})


def _live(token: str, caller: Caller) -> Iterator[object]:
    """Yield text deltas, and the names of streams that grew, upon which the page reloads what it shows."""
    position = caller.log.head_seq()
    checked_at = time.monotonic()
    with EventLogWatcher(caller, _QUIET_S) as watch:
        yield {"type": "ready"}
        while True:
            received = watch.signals()
            for is_text, signals in groupby(received, key=lambda signal: isinstance(signal, TextDelta)):
                if is_text:
                    yield list(signals)
                    continue
                head_seq = max(position, *(each.seq for each in signals if isinstance(each, LogGrowthNotice)))
                grown = caller.log.streams_between(position, head_seq)
                erasures = EventFilter(position, head_seq, [CONTROL], ["text.erased"], limit=1)
                if CONTROL in grown and caller.log.read(erasures).records:
                    yield {"type": "erased"}
                position = head_seq
                if WEB in grown or time.monotonic() > checked_at + _RECHECK_S:
                    caller.refresh_settings()
                    if not identify(caller, token):
                        return
                    checked_at = time.monotonic()
                yield {"type": "appended", "streams": grown[:_MAX_STREAMS]} if grown else None
            if any(isinstance(signal, TextDelta) for signal in received):
                time.sleep(_JOIN_S)
