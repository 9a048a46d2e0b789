"""Listing conversations, and reading one with all that its runs did."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.parts import (
    AnyPart,
    MessagePartBuilder,
    ReplyNoticePart,
    SeenMessagePart,
    TextPart,
    TurnDonePart,
    TurnFailurePart,
)
from fleetlog.actors.operations.chat.session_ids import SessionConfig, SessionId, session_config
from fleetlog.actors.operations.views import query_views
from fleetlog.actors.operations.watch import belongs_to_turn, turn_names
from fleetlog.events.event import Record, run_stream
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import EventFilter, read_string, record_at, scan
from fleetlog.events.messages import (
    MAIN,
    MessageFailed,
    MessageImported,
    MessagePosted,
    MessageReceived,
    MessageReplied,
    MessageSeen,
)
from fleetlog.events.rules.chat.inbox import Inbox, sender_of
from fleetlog.events.rules.chat.waiting import describe_wait
from fleetlog.events.runs import RunStarted
from fleetlog.events.sessions import RunSteered
from fleetlog.events.text import Text, excerpt
from fleetlog.projections.conversations import ConversationsQuery, TurnsQuery

_TURN_EVENT_TYPES = (
    "run.started",
    "run.finished",
    "message.noted",
    "message.seen",
    "message.replied",
    "message.failed",
)


class SessionRow(Struct, frozen=True, rename="camel"):
    """A session in a list."""

    id: str
    agent: str
    conversation: str
    title: str  # how it began or, for an agent's main conversation, its latest message
    updated_at: datetime
    message_count: int
    answered: int  # the seq of its agent's latest answer or post


class SessionTurn(Struct, frozen=True, kw_only=True, rename="camel"):
    """One message of a session, and all that its runs did."""

    seq: int
    time: datetime
    by: str
    message: str
    attachments: list[str]
    # waiting, running, imported, posted, how it ended, or joined: a running turn took it in, and shows it.
    state: str
    wait: str | None = None  # why it waits, and until when
    run: str | None
    blocks: int  # how many texts that run has finished
    pieces: list[AnyPart]
    cost_usd: float | None
    billed_usd: float | None = None
    estimated_usd: float | None = None
    context_tokens: int | None


class ChatSessionPage(Struct, frozen=True, kw_only=True, rename="camel"):
    """A page of a session's turns, with what its next message will run on."""

    id: str
    agent: str
    conversation: str
    terms: SessionConfig | None  # None for an agent that was removed
    turns: list[SessionTurn]
    has_earlier: bool
    has_later: bool = False  # known only of a page that was read from its start
    cleared: int  # no prompt holds a message from before this seq


def list_sessions(caller: Caller, limit: int, offset: int = 0) -> list[SessionRow]:
    caller.must_be_operator("list the conversations")
    return [
        SessionRow(
            SessionId(each.agent, each.conversation).id,
            each.agent,
            each.conversation,
            excerpt(
                read_string(caller.log, Text(each.last_text if each.conversation == MAIN else each.first_text)), 80
            ),
            each.time,
            each.messages,
            each.answered,
        )
        for each in query_views(caller, ConversationsQuery(limit, offset))
    ]


def read_session(
    caller: Caller,
    session_id: SessionId,
    limit: int,
    after: int = 0,
    before: int | None = None,
    *,
    from_start: bool = False,
) -> ChatSessionPage:
    """Read a session's last `limit` turns between two seqs or, with `from_start`, its first."""
    caller.must_be_operator("read a conversation")
    query = TurnsQuery(session_id.agent, session_id.conversation, after, before or 2**62, limit + 1, from_start)
    seqs = query_views(caller, query)
    inbox = fold(caller.log, Inbox(session_id.agent))
    records = filter(None, (record_at(caller.log, seq) for seq in (seqs[:limit] if from_start else seqs[-limit:])))
    return ChatSessionPage(
        id=session_id.id,
        agent=session_id.agent,
        conversation=session_id.conversation,
        terms=session_config(caller, session_id) if session_id.agent in caller.settings.agents else None,
        turns=[
            _turn(caller.log, session_id, record, describe_wait(inbox, record.seq, caller.settings))
            for record in records
        ],
        has_earlier=len(seqs) > limit and not from_start,
        has_later=len(seqs) > limit and from_start,
        cleared=inbox.cleared.get(session_id.conversation, 0),
    )


def _turn(log: SqliteEventLog, session_id: SessionId, record: Record, wait: str | None) -> SessionTurn:
    message = record.event
    builder = MessagePartBuilder(log, session_id.id)
    if isinstance(message, MessageImported | MessagePosted):
        return _half_turn(record, message, read_string(log, message.text))
    assert isinstance(message, MessageReceived)
    parts = [part for part in builder.of(_records_so_far(log, record)) if part]
    last = parts[-1] if parts else None
    if isinstance(last, TurnDonePart):
        state = "ok"
    elif isinstance(last, TurnFailurePart):
        state = last.outcome
    elif isinstance(last, SeenMessagePart) and last.seq == record.seq:
        state, parts = "joined", []
    elif wait:
        state = "waiting"
    else:
        state = "running" if builder.started or message.workflow else "waiting"
    return SessionTurn(
        seq=record.seq,
        time=record.time,
        by=sender_of(record.by, message),
        message=read_string(log, message.text),
        attachments=[file.name for file in message.attachments],
        state=state,
        wait=wait if state == "waiting" else None,
        run=builder.started.run if builder.started else None,
        blocks=builder.blocks,
        pieces=parts,
        **builder.usage.figures,
        context_tokens=builder.context_tokens,
    )


def _half_turn(record: Record, message: MessageImported | MessagePosted, text: str) -> SessionTurn:
    """Show a post, which answers nothing, or an imported message, whose source does not say what a reply answers."""
    if isinstance(message, MessagePosted):
        role, time, state = "assistant", record.time, "posted"
    else:
        role, time, state = message.role, message.occurred_at, "imported"
    parts: dict[str, list[AnyPart]] = {
        "user": [],
        "assistant": [TextPart(text, 0, ends=True)],
        "system": [ReplyNoticePart(text)],
    }
    return SessionTurn(
        seq=record.seq,
        time=time,
        by=record.by,
        message=text if role == "user" else "",
        attachments=[],
        state=state,
        run=None,
        blocks=0,
        pieces=parts[role],
        cost_usd=None,
        context_tokens=None,
    )


def _records_so_far(log: SqliteEventLog, message: Record) -> Iterator[Record]:
    """Yield the records of a message's turn.

    All are as of one moment, or a run could be seen to end without its last steps.
    """
    names = turn_names(message)
    head_seq = log.head_seq()
    for record in scan(log, EventFilter(message.seq, head_seq, [message.stream], _TURN_EVENT_TYPES, limit=8)):
        if isinstance(record.event, MessageSeen):
            if record.event.message == message.seq:
                yield record
                return
        elif belongs_to_turn(record, message.seq, names):
            yield record
            if isinstance(record.event, RunStarted):
                names.append(record.event.run)
                yield from _steps(log, EventFilter(record.seq, head_seq, [run_stream(record.event.run)]))
            elif isinstance(record.event, MessageReplied | MessageFailed):
                return


def _steps(log: SqliteEventLog, of_run: EventFilter) -> Iterator[Record]:
    """Yield a run's steps, with the messages that it saw among them. Each is appended right behind its step."""
    for step in scan(log, of_run):
        yield step
        following = record_at(log, step.seq + 1) if isinstance(step.event, RunSteered) else None
        if following and isinstance(following.event, MessageSeen):
            yield following
