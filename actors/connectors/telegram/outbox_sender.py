"""Sends one bot's posts to one chat in order, a part at a time. What fails is tried again for as long as it takes."""

import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import structlog
from msgspec import Struct

from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError, bot_for
from fleetlog.actors.connectors.telegram.buttons import TaskPostState, markup_of
from fleetlog.actors.connectors.telegram.rate_limiter import TelegramRateLimiter
from fleetlog.actors.connectors.telegram.splitting import REPEAT_MARK, TelegramTextChunk, split_post
from fleetlog.actors.connectors.telegram.updates import TelegramMessage, utf16_length
from fleetlog.actors.runtime.backoff import doubling_pause_s
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import read_strings
from fleetlog.events.rules.chat.chat_wording import with_slash_commands
from fleetlog.events.rules.chat.outbox import Outbox, QueuedPost
from fleetlog.events.rules.fleet.control import raise_alert
from fleetlog.events.telegram import TelegramPostPartBegun, TelegramPostPartSent, TelegramPostQueued
from fleetlog.events.text import Attachment

_PICTURES = (".png", ".jpg", ".jpeg")
_MAX_PICTURE_BYTES = 10 * 10**6
_LONGEST_PAUSE_S = 30
# These errors are about the chat and not the message, so the operator can fix them.
_FIXABLE = (
    "chat not found",
    "rights to send text",
    "no rights",
    "administrator rights",
    "chat_write_forbidden",
    "chat_restricted",
    "peer_id_invalid",
)
_NO_TOPIC = ("thread not found", "topic_closed", "topic_deleted")


def lane_of(bots: Mapping[str, BotClient], post: QueuedPost) -> tuple[int, BotClient]:
    """Return a post's chat and bot. Each pair has a sender, so a bot that is kept out of a chat blocks no other."""
    return post.queued.place.chat, bot_for(bots, post.queued.place, post.queued.agent)


def _refuses_the_part(failure: TelegramError) -> bool:
    return failure.code in (400, 413) and not any(words in failure.description for words in _FIXABLE)


class _ChatMigrationError(Exception):
    """The post is now another chat's, and so another sender's."""


class OutboxSender(Struct):
    """Sends the posts that one bot owes one chat, until none is left."""

    chat: int
    bot: BotClient
    consumer: EventConsumer
    outbox: Outbox
    bots: Mapping[str, BotClient]
    rate_limiter: TelegramRateLimiter
    report: Callable[[str | None], None]  # called with why its posts wait, or with None once they no longer do
    follow_migration: Callable[[int, int], None]  # called with the old and the new id of a chat that has migrated
    present_state: Callable[[str], TaskPostState] = lambda _: TaskPostState()  # of a task

    def run(self) -> None:
        while True:
            with self.consumer.lock:
                due = self.outbox.due(self.consumer.control.held)
                posts = (each for each in due if lane_of(self.bots, each) == (self.chat, self.bot))
                if not (post := next(posts, None)):
                    return
            self._deliver(post)

    def _deliver(self, post: QueuedPost) -> None:
        queued = post.queued
        signature = queued.agent if queued.signed and self.bot.name != queued.agent else None
        text = "".join(read_strings(self.consumer.log, queued.texts))
        text = with_slash_commands(text) if queued.is_notice else text
        state = self.present_state(queued.subject) if queued.subject else TaskPostState()
        markup = markup_of(post, text, state)
        parts = split_post(text + state.line, queued.files, markdown=queued.markdown, signature=signature)
        for number in range(min(post.part, len(parts) - 1), len(parts)):
            was_cut_off, last = post.begun, number == len(parts) - 1
            self.rate_limiter.wait(self.chat)
            self.consumer.record([TelegramPostPartBegun(post=post.seq, part=number)], post.seq)
            reply = {"message_id": queued.reply_to, "allow_sending_without_reply": True}
            extras = {
                "reply_parameters": reply if queued.reply_to and not number else None,
                "reply_markup": markup if last else None,
            }
            try:
                message = self._send(post, parts[number], extras, was_cut_off)
                alerts = []
            except _ChatMigrationError:
                return
            except TelegramError as failure:
                message = None
                alerts = _lost_part_alert(post, failure, self.consumer)
            self.consumer.record(
                [TelegramPostPartSent(post=post.seq, part=number, message=message, last=last), *alerts], post.seq
            )

    def _send(
        self, post: QueuedPost, part: TelegramTextChunk | Attachment, extras: dict[str, Any], is_repeat: bool
    ) -> int:
        """Send one part, and return its message id. Raises only if Telegram will never take it."""
        thread = post.queued.place.thread
        plain = False
        failures = 0
        while True:
            try:
                message = self._call(post.queued, part, {**extras, "message_thread_id": thread}, plain, is_repeat)
                if failures:
                    self.report(None)
                return message.message_id
            except TelegramError as failure:
                is_repeat = is_repeat or failure.may_have_arrived
                if failure.retry_after_s is not None:
                    self.rate_limiter.hold(self.chat, failure.retry_after_s)
                elif failure.migrated_to and failure.migrated_to != post.queued.place.chat:
                    self.follow_migration(post.queued.place.chat, failure.migrated_to)
                    raise _ChatMigrationError from None
                elif thread and any(words in failure.description for words in _NO_TOPIC):
                    thread = None
                    extras = {**extras, "reply_parameters": None}
                elif _refuses_the_part(failure):
                    if plain:
                        raise
                    plain = True
                    extras = {**extras, "reply_parameters": None}
                else:
                    failures += 1
                    if failures > 2 or failure.code in range(400, 500):
                        self.report(f"Posts wait, until the bot can write in that chat. {failure}")
                        structlog.get_logger().warning("a post waits", seq=post.seq, problem=str(failure))
                    time.sleep(doubling_pause_s(failures, first_s=0.2, longest_s=_LONGEST_PAUSE_S))
            self.rate_limiter.wait(self.chat)

    def _call(
        self,
        queued: TelegramPostQueued,
        part: TelegramTextChunk | Attachment,
        params: dict[str, Any],
        plain: bool,
        is_repeat: bool,
    ) -> TelegramMessage:
        bot = self.bot
        mark = REPEAT_MARK if is_repeat else ""
        params["chat_id"] = queued.place.chat
        if isinstance(part, TelegramTextChunk):
            # Without its entity, a link would lose its address.
            links = "".join(f"\n{entity.url}" for entity in part.entities if entity.url and plain)
            links_fit = utf16_length(part.text + links + mark) <= 4096
            text = part.text + (links if links_fit else "") + mark
            params |= {"entities": None if plain else part.entities, "link_preview_options": {"is_disabled": True}}
            return bot.call(TelegramMessage, "sendMessage", text=text, **params)
        body = self.consumer.log.bodies([part.body])[0] or b"[erased]"
        is_picture = not plain and part.name.lower().endswith(_PICTURES) and len(body) <= _MAX_PICTURE_BYTES
        method, name = ("sendPhoto", "photo") if is_picture else ("sendDocument", "document")
        return bot.call(TelegramMessage, method, {name: (part.name, body)}, caption=mark.strip() or None, **params)


def _lost_part_alert(post: QueuedPost, failure: TelegramError, consumer: EventConsumer) -> list[Event]:
    text = f"A part of post {post.seq} could not be sent, and is only in the log. {failure}"
    now = consumer.now()
    return raise_alert(consumer.control, "telegram/refused", text, now, now + timedelta(hours=1))
