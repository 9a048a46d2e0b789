"""`POST /api/messages`, which waits for the answer."""

import anyio
from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from fleetlog.actors.gateway.bodies import decode_body
from fleetlog.actors.gateway.executor import GatewayOperationRunner
from fleetlog.actors.operations.argument_sizes import must_fit
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.messages import options_for_channel, send_message
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.watch import describe_failure
from fleetlog.events.event import agent_stream
from fleetlog.events.log.codec import encode
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.messages import MessageDeferred, MessageFailed, MessageReplied
from fleetlog.events.rules.chat.turns import describe_deferral

_POLL_S = 0.1


class MessageRequest(Struct, frozen=True):
    """The body of `POST /api/messages`."""

    channel: str | int  # a topic's id, or an agent's name
    message: str
    agent: str | None = None
    parent_message_id: int | str | None = None  # the seq of the message that this replies to
    steer: bool = False  # it joins a turn that is running in the channel


class MessageResponse(Struct, kw_only=True):
    """The response to `POST /api/messages`: the message, and its answer or error if there is one yet."""

    channel: str | int
    agent: str
    session_id: str
    message: str
    response: str | None = None
    message_id: int
    response_id: int | None = None
    run: str | None = None
    error: str | None = None
    notice: str | None = None  # says that a secret in the message was masked
    wait: str | None = None  # says when it is answered, if a usage limit holds it


async def post_message(executor: GatewayOperationRunner, request: Request) -> Response:
    body = await decode_body(request, MessageRequest, "a channel and a message")
    must_fit(body)

    def send(caller: Caller) -> tuple[SendOptions, int]:
        options = options_for_channel(caller, str(body.channel), body.agent, body.message, body.parent_message_id)
        options = replace(options, steer=body.steer)
        return options, send_message(caller, options, body.message, request.headers.get("idempotency-key") or None)

    options, seq = await executor(send)
    answer = MessageResponse(
        channel=body.channel,
        agent=options.agent,
        session_id=options.conversation,
        message=body.message,
        message_id=seq,
    )
    answer.notice = await executor(lambda caller: secret_notice(caller, body.message, agent=options.agent))
    # The message is in the log, and is answered whether or not its sender waits.
    while True:
        status = await executor(lambda caller: _fill_in_answer(caller, answer))
        if status or await request.is_disconnected():
            break
        await anyio.sleep(_POLL_S)
    return Response(encode(answer), status or 202, media_type="application/json")


def _fill_in_answer(fleet: OpenInstance, answer: MessageResponse) -> int | None:
    """Fill in the reply or the error, and return the HTTP status. Return None while the answer is still to come."""
    types = ["message.replied", "message.failed", "message.deferred"]
    wait = None
    for record in scan(fleet.log, EventFilter(answer.message_id, None, [agent_stream(answer.agent)], types)):
        match record.event:
            case MessageDeferred(message=answer.message_id, until=until) as deferred if until > fleet.now():
                wait = describe_deferral(deferred, fleet.settings)
            case MessageReplied(reply_to=answer.message_id, text=text, run=run):
                answer.response = read_string(fleet.log, text)
                answer.response_id = record.seq
                answer.run = run
                return 200
            case MessageFailed(reply_to=answer.message_id) as failed:
                answer.error = describe_failure(fleet.log, failed)
                return 502
    answer.wait = wait
    return 202 if wait or is_paused(fleet) else None
