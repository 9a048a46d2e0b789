"""`POST /api/chat`, which streams one turn."""

import secrets
from collections.abc import Iterator

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from fleetlog.actors.gateway.bodies import decode_body
from fleetlog.actors.gateway.executor import GatewayOperationRunner
from fleetlog.actors.gateway.streams import event_stream
from fleetlog.actors.operations.argument_sizes import must_fit
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.chat.parts import (
    AnyPart,
    MessagePartBuilder,
    ReplyNoticePart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    TurnDonePart,
    TurnFailurePart,
)
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.chat.session_ids import SessionId, parse_session_id
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.events.errors import Refused


class ChatRequestBody(Struct, frozen=True, rename="camel"):
    """The body of `POST /api/chat`."""

    message: str
    agent: str | None = None
    session_id: str | None = None  # with none, a new conversation begins
    model: str | None = None
    steer: bool = False  # it joins a turn that is running in the session


async def post_chat(executor: GatewayOperationRunner, request: Request) -> Response:
    body = await decode_body(request, ChatRequestBody, "a message")
    must_fit(body)

    def send(caller: Caller) -> tuple[SessionId, int]:
        session_id = parse_session_id(caller, body.session_id or f"chat-{secrets.token_hex(4)}", body.agent)
        if body.agent and caller.known_agent(body.agent) != session_id.agent:
            raise Refused(f"{session_id.id} is a session of {session_id.agent}. Leave out the agent, or the sessionId.")
        options = SendOptions(
            agent=session_id.agent, conversation=session_id.conversation, model=body.model, steer=body.steer
        )
        return session_id, send_message(caller, options, body.message)

    session_id, seq = await executor(send)

    def parts(caller: Caller) -> Iterator[AnyPart | None]:
        if notice := secret_notice(caller, body.message, agent=session_id.agent):
            yield ReplyNoticePart(notice)
        try:
            if is_paused(caller):
                raise Refused(f"The fleet is paused. Message {seq} is kept, and is answered after `fleetlog resume`.")
            with EventLogWatcher(caller) as watch:
                for part in MessagePartBuilder(caller.log, session_id.id).of(watch.turn(session_id.agent, seq)):
                    yield part if _is_streamed(part) else None
        except Refused as refusal:
            yield TurnFailurePart(str(refusal), "waiting")

    headers = {"x-session-id": session_id.id.encode("ascii", "backslashreplace").decode()}
    return event_stream(executor.instance, parts, headers)


def _is_streamed(part: AnyPart | None) -> bool:
    if isinstance(part, TextPart):
        return bool(part.text)
    return isinstance(part, ToolCallPart | ToolResultPart | TurnDonePart | TurnFailurePart)
