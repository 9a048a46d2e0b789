"""Shows that an agent is at work: the typing indicator, and for a long run one message with a Stop button.

A message that has to queue gets its progress message early, which then says so.
"""

import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError, bot_for
from fleetlog.actors.connectors.telegram.buttons import stop_button
from fleetlog.actors.connectors.telegram.rate_limiter import TelegramRateLimiter
from fleetlog.actors.connectors.telegram.updates import TelegramMessage
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.duration import format_duration
from fleetlog.events.event import run_stream
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.rules.chat.inbox import Turn
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.chat.waiting import Wait, describe_queued
from fleetlog.events.runs import ModelTextWritten, ToolCalled
from fleetlog.events.telegram import ChatAddress, ProgressMessageRemoved, ProgressMessageShown

_TYPING_S = 4.5  # the indicator lasts five seconds
_LONG_RUN_S = 6
_EDIT_EVERY_S = 8
_LONG_QUEUE = timedelta(seconds=2)


class _TypingIndicatorStatus(Struct):
    since: float
    typed_at: float = 0
    edited_at: float = 0
    position: int = 0
    tools: int = 0
    tool: str = ""
    latest: str = ""


class ActivityIndicator(Struct):
    """Keeps the typing indicator and the progress message of each running turn up to date."""

    consumer: EventConsumer
    outbox: Outbox
    bots: Mapping[str, BotClient]
    rate_limiter: TelegramRateLimiter
    seen: dict[int, _TypingIndicatorStatus] = field(default_factory=dict)

    def show(self, turns: list[Turn], waits: Mapping[int, Wait | None]) -> None:
        """Update the indicators, given all the open turns that came from Telegram."""
        self.seen = {turn.seq: self.seen[turn.seq] for turn in turns if turn.seq in self.seen}
        shown_for = {turn.seq for turn in turns if not turn.joined and waits[turn.seq] not in ("steering", "deferred")}
        with self.consumer.lock:
            ended = [shown for seq, shown in self.outbox.progress.items() if seq not in shown_for]
        for shown in ended:
            with self._best_effort(shown.place):
                self._remove(shown)
        for turn in turns:
            origin = turn.message.origin
            if (
                (turn.run or waits[turn.seq] == "queued")
                and origin
                and not self.rate_limiter.is_held(origin.place.chat)
            ):
                bot = bot_for(self.bots, origin.place, turn.message.agent)
                with self._best_effort(origin.place):
                    (self._update if turn.run else self._say_queued)(turn, bot, replace(origin.place, bot=bot.name))

    @contextmanager
    def _best_effort(self, address: ChatAddress) -> Iterator[None]:
        """Ignore a failed call, but respect any wait that Telegram asks for."""
        try:
            yield
        except TelegramError as failure:
            self.rate_limiter.hold(address.chat, failure.retry_after_s or 0)

    def _update(self, turn: Turn, bot: BotClient, address: ChatAddress) -> None:
        now = time.monotonic()
        where = {"chat_id": address.chat, "message_thread_id": address.thread}
        seen = self.seen.setdefault(turn.seq, _TypingIndicatorStatus(now))
        if now - seen.typed_at > _TYPING_S:
            seen.typed_at = now
            bot.call(object, "sendChatAction", None, action="typing", **where)
        if (
            (now - seen.since < _LONG_RUN_S and turn.seq not in self.outbox.progress)
            or now - seen.edited_at < _EDIT_EVERY_S
            or not self.rate_limiter.try_optional_call(address.chat)
        ):
            return
        seen.edited_at = now
        content = {"text": self._progress_text(turn, seen), "reply_markup": stop_button(turn.message.agent, turn.seq)}
        if shown := self.outbox.progress.get(turn.seq):
            bot.call(object, "editMessageText", None, chat_id=address.chat, message_id=shown.message, **content)
        else:
            self._send(turn, bot, address, content)

    def _say_queued(self, turn: Turn, bot: BotClient, address: ChatAddress) -> None:
        is_due = turn.seq not in self.outbox.progress and self.consumer.now() - turn.time > _LONG_QUEUE
        if is_due and self.rate_limiter.try_optional_call(address.chat):
            self._send(turn, bot, address, {"text": f"⏳ {describe_queued(turn.message.agent)}"})

    def _send(self, turn: Turn, bot: BotClient, address: ChatAddress, content: Mapping[str, object]) -> None:
        where = {"chat_id": address.chat, "message_thread_id": address.thread}
        sent = bot.call(TelegramMessage, "sendMessage", None, disable_notification=True, **where, **content)
        self.consumer.record([ProgressMessageShown(turn=turn.seq, place=address, message=sent.message_id)], turn.seq)

    def _progress_text(self, turn: Turn, seen: _TypingIndicatorStatus) -> str:
        log = self.consumer.log
        text = None
        for record in scan(log, EventFilter(max(seen.position, turn.seq), None, [run_stream(str(turn.run))])):
            seen.position = record.seq
            if isinstance(step := record.event, ToolCalled):
                seen.tools += 1
                seen.tool = step.name
            elif isinstance(step, ModelTextWritten):
                text = step.text
        if text:
            seen.latest = textwrap.shorten(read_string(log, text)[:2000], 300, placeholder="…")
        tools = f", step {seen.tools}: {seen.tool[:60]}" if seen.tools else ""
        elapsed = format_duration(self.consumer.now() - turn.time)
        return f"⏳ {turn.message.agent} is working ({elapsed}{tools})\n{seen.latest}"

    def _remove(self, shown: ProgressMessageShown) -> None:
        if self.rate_limiter.is_held(shown.place.chat):
            return
        try:
            bot = bot_for(self.bots, shown.place, None)
            bot.call(object, "deleteMessage", chat_id=shown.place.chat, message_id=shown.message)
        except TelegramError as failure:
            if failure.code not in (400, 401, 403):
                raise
        self.consumer.record([ProgressMessageRemoved(turn=shown.turn)], shown.turn)
