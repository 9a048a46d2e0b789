"""A turn as the message parts that every screen shows. Their JSON names are those of `/api/chat`."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from fleetlog.actors.operations.watch import describe_failure
from fleetlog.events import runs
from fleetlog.events.approvals import ApprovalAnswered, ApprovalRequested
from fleetlog.events.event import Event, Record
from fleetlog.events.live import TextDelta
from fleetlog.events.log.protocol import EventLog, read_string, record_at
from fleetlog.events.messages import (
    MessageFailed,
    MessagePosted,
    MessageProgressNoted,
    MessageReceived,
    MessageReplied,
    MessageSeen,
)
from fleetlog.events.rules.chat.inbox import sender_of
from fleetlog.events.rules.parsing.tool_calls import parse_arguments, subject_of


class MessagePart(Struct, frozen=True, tag_field="type", rename="camel"):
    """The base of the parts in which a screen shows a turn."""


class TextPart(MessagePart, frozen=True, tag="text"):
    """Some text of the agent's."""

    text: str
    block: int  # the parts of one block follow each other with nothing between them
    ends: bool = False


class ToolCallPart(MessagePart, frozen=True, tag="toolCall"):
    """The agent's call of a tool."""

    id: str
    name: str
    arguments: Any

    @property
    def subject(self) -> str:
        """The argument that says most about the call."""
        return subject_of(self.arguments)


class ToolResultPart(MessagePart, frozen=True, tag="toolResult"):
    """What a tool call returned."""

    tool_call_id: str
    content: str
    is_error: bool


class ReplyNoticePart(MessagePart, frozen=True, tag="note"):
    """A remark of the fleet's about the turn."""

    text: str


class SeenMessagePart(MessagePart, frozen=True, tag="seen"):
    """A message that came during the turn, at the point where the run took it in."""

    seq: int
    by: str
    text: str
    attachments: list[str]


class ApprovalRequestPart(MessagePart, frozen=True, tag="approval"):
    """A request that waits for an owner's answer."""

    id: str
    text: str
    folder: str | None


class ApprovalAnswerPart(MessagePart, frozen=True, tag="answer"):
    """The answer to a request for approval."""

    id: str
    approved: bool


class TurnDonePart(MessagePart, frozen=True, tag="done"):
    """The end of a turn that was answered."""

    session_id: str
    cwd: str
    run: str
    cost_usd: float | None
    billed_usd: float | None
    estimated_usd: float | None


class TurnFailurePart(MessagePart, frozen=True, tag="error"):
    """The end of a turn that got no answer."""

    message: str
    outcome: str


AnyPart = (
    TextPart
    | ToolCallPart
    | ToolResultPart
    | ReplyNoticePart
    | SeenMessagePart
    | ApprovalRequestPart
    | ApprovalAnswerPart
    | TurnDonePart
    | TurnFailurePart
)


class MessagePartBuilder:
    """Turns a turn's or a job's events into parts. Deltas pass at once, and a whole block adds what they missed."""

    def __init__(self, log: EventLog, session: str = "") -> None:
        self.started: runs.RunStarted | None = None
        self.model: str | None = None
        self.blocks = 0  # that the open run has finished
        self.context_tokens: int | None = None
        self._log, self._session = log, session
        self._ended: runs.RunFinished | None = None
        self._usages: dict[str, runs.Usage] = {}  # by run
        self._block = 0
        self._streamed = list[str]()
        self._last_text = ""

    @property
    def usage(self) -> runs.Usage:
        return sum(self._usages.values(), runs.Usage())

    def of(self, followed: Iterable[Record | TextDelta | None]) -> Iterator[AnyPart | None]:
        """Yield the parts of a stream of records and deltas. A None passes through, so that a reader can time out."""
        for seen in followed:
            if isinstance(seen, Record):
                yield from self.take(seen.event)
            elif seen:
                yield from self.take(seen)
            else:
                yield None

    def take(self, seen: Event | TextDelta) -> Iterator[AnyPart]:
        """Yield the parts that one event or delta adds."""
        log = self._log
        match seen:
            case TextDelta(block=self.blocks, text=text):
                if seen.whole:
                    text = text[sum(map(len, self._streamed)) :]
                if text:
                    self._streamed.append(text)
                    yield TextPart(text, self._block)
            case runs.ModelTextWritten(text=text):
                self.blocks += 1
                self._last_text = read_string(log, text)
                yield from self._end_block(self._last_text)
            case MessagePosted(text=text):
                yield from self._end_block(read_string(log, text))
            case MessageSeen():
                yield self._seen(seen.message)
            case runs.ToolCalled():
                yield from self._end_block()
                yield ToolCallPart(seen.call, seen.name, parse_arguments(read_string(log, seen.arguments)))
            case runs.ToolReturned():
                yield ToolResultPart(seen.call, read_string(log, seen.output), seen.is_error)
            case runs.ModelAnswered():
                self.context_tokens = seen.context_tokens
            case runs.UsageReported():
                self._usages[seen.run] = seen.usage
            case runs.ReplyNoticeAdded(text=text) | MessageProgressNoted(text=text):
                yield ReplyNoticePart(read_string(log, text))
            case runs.ContextCompacted():
                yield ReplyNoticePart(f"Its steps were summarised, at about {seen.tokens_before:,} tokens.")
            case ApprovalRequested():
                question = read_string(log, seen.text)
                yield ApprovalRequestPart(
                    seen.approval, question, read_string(log, seen.folder) if seen.folder else None
                )
            case ApprovalAnswered():
                yield ApprovalAnswerPart(seen.approval, seen.approved)
            case runs.RunStarted():
                yield from self._start(seen)
            case runs.RunFinished():
                self.model = seen.model or self.model
                self._ended = seen
                self.context_tokens = (seen.session and seen.session.context_tokens) or self.context_tokens
                if seen.usage.cost_usd is not None:
                    self._usages[seen.run] = seen.usage
                yield from self._end_block(self._unwritten(seen))
            case MessageReplied():
                # No run was followed to a workflow's reply, or to that of a run which took over from the one joined.
                is_shown = self.started or (self._ended and self._ended.outcome == "ok")
                yield from self._end_block("" if is_shown else read_string(log, seen.text))
                folder = self.started.workdir if self.started else ""
                yield TurnDonePart(self._session, folder, seen.run, **self.usage.figures)
            case MessageFailed():
                yield TurnFailurePart(describe_failure(log, seen), seen.outcome)

    def _seen(self, seq: int) -> SeenMessagePart:
        record = record_at(self._log, seq)
        assert record
        message = record.event
        assert isinstance(message, MessageReceived)
        names = [file.name for file in message.attachments]
        return SeenMessagePart(seq, sender_of(record.by, message), read_string(self._log, message.text), names)

    def _unwritten(self, finished: runs.RunFinished) -> str:
        """Return what only a run's end holds: the half of an answer that was cut off, or a reply in one piece."""
        if finished.partial:
            half = read_string(self._log, finished.partial)
            shown = "".join(self._streamed) or self._last_text  # which may also have the word that was cut off
            return "" if shown.strip().startswith(half.strip()) else half
        return read_string(self._log, finished.reply) if finished.reply and not self.blocks else ""

    def _start(self, started: runs.RunStarted) -> Iterator[AnyPart]:
        if ended := self._ended:
            yield ReplyNoticePart(
                f"{ended.run} ended ({ended.outcome}). {started.run} takes over, with the {started.runner} runner."
            )
        if started.trimmed:
            yield ReplyNoticePart(f"{started.trimmed} earlier messages did not fit the context window.")
        self.started = started
        self.blocks = 0
        self.model = started.model

    def _end_block(self, whole: str = "") -> Iterator[AnyPart]:
        streamed = "".join(self._streamed)
        self._streamed = []
        if whole and not whole.startswith(streamed.rstrip()):  # some deltas were lost
            yield TextPart("", self._block, ends=True)
            self._block += 1
            streamed = ""
        if whole or streamed:
            yield TextPart(whole[len(streamed) :], self._block, ends=True)
            self._block += 1
