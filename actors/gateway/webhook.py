"""Linear's webhook. It only makes the connector poll, so a change is recorded once however it was learnt of."""

import hmac

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fleetlog.actors.gateway.executor import GatewayOperationRunner
from fleetlog.actors.gateway.middleware import error_response, log_denial

SECRET = "FLEETLOG_LINEAR_WEBHOOK_SECRET"
_WINDOW_MS = 60_000


class _WebhookPayload(msgspec.Struct, rename="camel"):
    webhook_timestamp: float


async def linear_webhook(executor: GatewayOperationRunner, request: Request) -> Response:
    body = await request.body()
    signature = request.headers.get("linear-signature", "").encode(errors="replace")
    secret, now = await executor(lambda caller: (caller.recorder.secret(SECRET), caller.now()))
    if not secret or not hmac.compare_digest(hmac.new(secret.encode(), body, "sha256").hexdigest().encode(), signature):
        log_denial(request, "wrong signature" if secret else f"{SECRET} is not set")
        return error_response(401, f"The signature is not that of {SECRET}.")
    try:
        sent_ms = msgspec.json.decode(body, type=_WebhookPayload).webhook_timestamp
    except msgspec.DecodeError:
        return error_response(400, "The body has no webhookTimestamp.")
    if abs(now.timestamp() * 1000 - sent_ms) > _WINDOW_MS:
        log_denial(request, "an old webhook")
        return error_response(401, "That was signed more than a minute from now. Check this server's clock.")
    executor.instance.linear_nudge.touch()
    return JSONResponse({"ok": True})
