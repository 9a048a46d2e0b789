"""Listing conversations, and reading one with all that its runs did."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.parts import Done, Failed, Note, Piece, Said, Telling
from fleetlog.actors.operations.chat.session_ids import Seat, Terms, terms_of
from fleetlog.actors.operations.views import ask
from fleetlog.actors.operations.watch import concerns, names_of
from fleetlog.events.event import Record, run_stream
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import Selection, record_at, scan, string
from fleetlog.events.messages import MAIN, MessageFailed, MessageImported, MessageReceived, MessageReplied
from fleetlog.events.rules.chat.inbox import Inbox, sender_of
from fleetlog.events.runs import RunStarted
from fleetlog.events.text import Text, brief
from fleetlog.projections.conversations import Conversations, Turns

_BOUNDS = ("run.started", "run.finished", "message.noted", "message.replied", "message.failed")


class SessionRow(Struct, frozen=True, rename="camel"):
    id: str
    agent: str
    conversation: str
    title: str  # how it began or, for an agent's main conversation, its latest message
    updated_at: datetime
    message_count: int


class Turn(Struct, frozen=True, kw_only=True, rename="camel"):
    seq: int
    time: datetime
    by: str
    message: str
    attachments: list[str]
    state: str  # waiting, running, imported, or how it ended
    run: str | None
    blocks: int  # how many texts that run has finished
    pieces: list[Piece]
    cost_usd: float | None
    context_tokens: int | None


class Session(Struct, frozen=True, kw_only=True, rename="camel"):
    id: str
    agent: str
    conversation: str
    terms: Terms | None  # None for an agent that was removed
    turns: list[Turn]
    has_earlier: bool
    cleared: int  # no prompt holds a message from before this seq


def list_sessions(caller: Caller, limit: int) -> list[SessionRow]:
    caller.must_be_operator("list the conversations")
    return [
        SessionRow(
            Seat(each.agent, each.conversation).id,
            each.agent,
            each.conversation,
            brief(string(caller.log, Text(each.last_text if each.conversation == MAIN else each.first_text)), 80),
            each.time,
            each.messages,
        )
        for each in ask(caller, Conversations(limit))
    ]


def read_session(caller: Caller, seat: Seat, limit: int, after: int = 0, before: int | None = None) -> Session:
    """Its last turns between two seqs."""
    caller.must_be_operator("read a conversation")
    seqs = ask(caller, Turns(seat.agent, seat.conversation, after, before or 2**62, limit + 1))
    return Session(
        id=seat.id,
        agent=seat.agent,
        conversation=seat.conversation,
        terms=terms_of(caller, seat) if seat.agent in caller.settings.agents else None,
        turns=[_turn(caller.log, seat, record) for seq in seqs[-limit:] if (record := record_at(caller.log, seq))],
        has_earlier=len(seqs) > limit,
        cleared=fold(caller.log, Inbox(seat.agent)).cleared.get(seat.conversation, 0),
    )


def _turn(log: LogFile, seat: Seat, record: Record) -> Turn:
    message, telling = record.event, Telling(log, seat.id)
    if isinstance(message, MessageImported):
        return _imported(record, message, string(log, message.text))
    assert isinstance(message, MessageReceived)
    pieces = [piece for piece in telling.of(_so_far(log, record)) if piece]
    last = pieces[-1] if pieces else None
    still = "running" if telling.started or message.workflow else "waiting"
    return Turn(
        seq=record.seq,
        time=record.time,
        by=sender_of(record.by, message),
        message=string(log, message.text),
        attachments=[file.name for file in message.attachments],
        state="ok" if isinstance(last, Done) else last.outcome if isinstance(last, Failed) else still,
        run=telling.started.run if telling.started else None,
        blocks=telling.blocks,
        pieces=pieces,
        cost_usd=telling.cost_usd,
        context_tokens=telling.context_tokens,
    )


def _imported(record: Record, message: MessageImported, text: str) -> Turn:
    """Half a turn, since the source does not say which message a reply answers."""
    pieces: dict[str, list[Piece]] = {"user": [], "assistant": [Said(text, 0, ends=True)], "system": [Note(text)]}
    return Turn(
        seq=record.seq,
        time=message.occurred_at,
        by=record.by,
        message=text if message.role == "user" else "",
        attachments=[],
        state="imported",
        run=None,
        blocks=0,
        pieces=pieces[message.role],
        cost_usd=None,
        context_tokens=None,
    )


def _so_far(log: LogFile, message: Record) -> Iterator[Record]:
    """As of one moment, or a run could be seen to end without its last steps."""
    names, head = names_of(message), log.head()
    for record in scan(log, Selection(message.seq, head, [message.stream], _BOUNDS, limit=8)):
        if concerns(record, message.seq, names):
            yield record
            if isinstance(record.event, RunStarted):
                names.append(record.event.run)
                yield from scan(log, Selection(record.seq, head, [run_stream(record.event.run)]))
            elif isinstance(record.event, MessageReplied | MessageFailed):
                return
