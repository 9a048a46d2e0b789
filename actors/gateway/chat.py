"""`POST /api/chat`, which streams one turn."""

import secrets
from collections.abc import Iterator

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from fleetlog.actors.gateway.executor import Desk
from fleetlog.actors.gateway.streams import body_of, event_stream
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.chat.parts import Done, Failed, Note, Piece, Said, Telling, ToolCall, ToolResult
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.chat.session_ids import Seat, seat_of
from fleetlog.actors.operations.runs.messages import Letter
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.watch import Watch
from fleetlog.events.errors import Refused


class Chat(Struct, frozen=True, rename="camel"):
    message: str
    agent: str | None = None
    session_id: str | None = None  # with none, a new conversation begins
    model: str | None = None


async def post_chat(desk: Desk, request: Request) -> Response:
    asked = await body_of(request, Chat, "a message")

    def send(caller: Caller) -> tuple[Seat, int]:
        seat = seat_of(caller, asked.session_id or f"chat-{secrets.token_hex(4)}", asked.agent)
        if asked.agent and caller.known_agent(asked.agent) != seat.agent:
            raise Refused(f"{seat.id} is a session of {seat.agent}. Leave out the agent, or the sessionId.")
        letter = Letter(agent=seat.agent, conversation=seat.conversation, model=asked.model)
        return seat, send_message(caller, letter, asked.message)

    seat, seq = await desk(send)

    def pieces(caller: Caller) -> Iterator[Piece | None]:
        if notice := secret_notice(caller, asked.message, agent=seat.agent):
            yield Note(notice)
        try:
            if is_paused(caller):
                raise Refused(f"The fleet is paused. Message {seq} is kept, and is answered after `fleetlog resume`.")
            with Watch(caller) as watch:
                for piece in Telling(caller.log, seat.id).of(watch.turn(seat.agent, seq)):
                    is_told = (
                        piece.text
                        if isinstance(piece, Said)
                        else isinstance(piece, ToolCall | ToolResult | Done | Failed)
                    )
                    yield piece if is_told else None
        except Refused as refusal:
            yield Failed(str(refusal), "waiting")

    return event_stream(desk.instance, pieces, {"x-session-id": seat.id.encode("ascii", "backslashreplace").decode()})
