"""Turns an update into events: a message for its agents, a command's effects, or a short answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from threading import Lock

import structlog

from fleetlog.actors.connectors.telegram import commands
from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError, bot_for
from fleetlog.actors.connectors.telegram.login import ClaudeLoginFlow
from fleetlog.actors.connectors.telegram.media import has_media, read_content
from fleetlog.actors.connectors.telegram.series import with_paste_joined
from fleetlog.actors.connectors.telegram.slow_work import SlowWorkThreads
from fleetlog.actors.connectors.telegram.taps import act_on_tap
from fleetlog.actors.connectors.telegram.task_replies import answer_to_post
from fleetlog.actors.connectors.telegram.updates import TelegramCallbackQuery, TelegramMessage, TelegramUpdate
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.accepting import MergeTester
from fleetlog.actors.operations.chat.messages import call_workflow
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.events.errors import Refused, StorageError
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import PRIVATE, MessageReceived
from fleetlog.events.rules.access.owners import may_command, telegram_person
from fleetlog.events.rules.chat.outbox import Outbox, TaskPost
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.routing import ChatRoom, is_allowed
from fleetlog.events.rules.parsing.control_words import mentions_in
from fleetlog.events.telegram import ChatAddress, MessageOrigin
from fleetlog.events.text import Text, excerpt

# Bots that see the same message handle it in turn, or each would run its command before the other stored the key.
_MESSAGE_LOCKS = [Lock() for _ in range(64)]
_NOT_LISTED = (
    "Only owners and listed members command this fleet. The operator can add {user} to telegram.member_user_ids."
)


@dataclass(frozen=True)
class TelegramUpdateHandler:
    """Turns one bot's updates into events, each once."""

    caller: Caller
    bot: BotClient
    bots: Mapping[str, BotClient]
    outbox: Outbox
    is_paused: Callable[[], bool]
    follow_migration: Callable[[int, int], None]  # called with the old and the new id of a chat that has migrated
    login: ClaudeLoginFlow
    tester: MergeTester | None = None
    slow_work: SlowWorkThreads = field(default_factory=SlowWorkThreads)

    def take(self, updates: list[TelegramUpdate]) -> None:
        """Handle one update, or all the updates of an album or a paste."""
        tap = updates[0].callback_query
        messages = [update.message for update in updates if update.message]
        first = tap.message if tap else next(iter(messages), None)
        if not first:
            return
        telegram = self.caller.settings.telegram
        chat = first.chat.id
        old, new = first.migrate_from_chat_id or chat, first.migrate_to_chat_id or chat
        if not is_allowed(telegram, old):
            if old == new:
                structlog.get_logger().info("dropped a message from a chat that is not allowed", chat=chat)
        elif old != new:
            self.follow_migration(old, new)
        elif tap:
            self._handle_tap(tap, first)
        elif first.author and (first.full_text or first.is_unreadable or has_media(first)):
            with _MESSAGE_LOCKS[first.message_id % len(_MESSAGE_LOCKS)]:
                self._handle_messages(first.author.id, with_paste_joined(messages))

    def _screen(self, user: int, message: TelegramMessage, key: str) -> commands.TelegramCommandContext:
        address = ChatAddress(message.chat.id, message.thread, self.bot.name if message.chat.id > 0 else None)
        caller = self.caller.acting_for(telegram_person(user))
        return commands.TelegramCommandContext(caller, self.bot, message, address, key, self.login, self.tester)

    def _commit(self, screen: commands.TelegramCommandContext, events: list[Event]) -> None:
        screen.caller.log.append(AppendRequest(events, screen.caller.by, key=screen.key))
        if screen.slow_work:
            self.slow_work.begin(screen.caller, screen.origin, screen.slow_work)

    def _handle_tap(self, tap: TelegramCallbackQuery, message: TelegramMessage) -> None:
        key = f"telegram/tap/{sha256(tap.id.encode(errors='replace')).hexdigest()[:32]}"
        if not may_command(self.caller.settings, tap.sender.id, message.chat.id):
            outcome = _NOT_LISTED.format(user=tap.sender.id)
        elif self.caller.is_key_used(key):
            outcome = "That was done already."
        else:
            screen = self._screen(tap.sender.id, message, key)
            outcome, events = act_on_tap(screen, tap.data)
            self._commit(screen, events)
        self.bot.try_call("answerCallbackQuery", callback_query_id=tap.id, text=excerpt(outcome, 199))

    def _handle_messages(self, user: int, messages: list[TelegramMessage]) -> None:
        first = messages[0]
        if not may_command(self.caller.settings, user, first.chat.id):
            structlog.get_logger().info("dropped a message of someone who is not listed", user=user)
            if self._is_mine(first, None):  # told once a day, or their talk would fill the chat
                screen = self._screen(
                    user, first, f"telegram/unlisted/{first.chat.id}/{user}/{self.caller.now().date()}"
                )
                self._commit(screen, screen.posts_of(_NOT_LISTED.format(user=user)))
            return
        # In a supergroup every bot sees a message under one id. Elsewhere each bot has ids of its own.
        is_common = first.chat.type == "supergroup"
        key = f"telegram/{first.chat.id}/{first.message_id}{'' if is_common else f'/{self.bot.id}'}"
        if self.caller.is_key_used(key):
            return
        screen = self._screen(user, first, key)
        try:
            events = self._events(screen, messages, key)
        except (TelegramError, StorageError):
            raise
        except Refused as refusal:
            is_mine = self._is_mine(first, None)
            events = post_to(screen.origin, str(refusal), is_notice=True) if is_mine else []
        self._commit(screen, events)

    def _events(
        self, screen: commands.TelegramCommandContext, messages: list[TelegramMessage], key: str
    ) -> list[Event]:
        first, caller = messages[0], screen.caller
        typed = commands.command_in(first.full_text)
        if first.forward_origin:  # someone else's words, which command nothing
            if commands.holds_code(first.full_text):
                raise Refused(f"That may hold a login code, so it was not stored. {commands.DELETE_IT}")
        elif typed:
            if typed.bot and typed.bot.lower() != self.bot.me.username.lower():
                return []
            if command := screen.find(typed):
                if not (typed.bot or self._is_mine(first, None)):
                    return []
                return screen.posts_of(command.answer(screen, typed.argument))
        elif (post := self._post_replied_to(first)) and (answer := answer_to_post(screen, post, messages)):
            return screen.posts_of(answer)
        room = screen.room
        if not (agents := [agent for agent in self._addressed(room, messages) if self._is_mine(first, agent)]):
            return []
        text, attachments = read_content(self.bot, messages, caller.settings.telegram.voice_model)
        quoted = first.replied_to.full_text if first.replied_to else ""
        # Telegram counts whole seconds, which would put a quick question before the answer that it followed.
        is_late = 0 < first.date < caller.now().timestamp() - 60
        events: list[Event] = [
            MessageReceived(
                agent=agent,
                text=Text.of(text),
                conversation=room.conversation,
                private=room.conversation.startswith(PRIVATE),
                occurred_at=datetime.fromtimestamp(first.date, UTC) if is_late else None,
                origin=MessageOrigin(screen.place, first.message_id, signed=_is_shared(room, agent)),
                sender_name=(first.author and first.author.name) or None,
                quote=Text.of(quoted) if quoted and not commands.holds_code(quoted) else None,
                attachments=attachments,
                steer=not typed or bool(first.forward_origin),
            )
            for agent in agents
        ]
        notice = secret_notice(caller, text, *(file.body for file in attachments), agent=agents[0])
        notice_posts = screen.posts_of(f"{notice} {commands.DELETE_IT}") if notice else []
        received = events[0]
        if isinstance(received, MessageReceived) and call_workflow(caller, received, key):
            if notice_posts:  # the workflow has taken the message's key
                caller.log.append(AppendRequest(notice_posts, caller.by, key=f"{key}/notice"))
            return []
        events += notice_posts
        if self.is_paused():
            events += screen.posts_of("The fleet is paused. This is kept, and is answered after /resume.")
        return events

    def _post_replied_to(self, message: TelegramMessage) -> TaskPost | None:
        """Return the post that a message replies to, if replies to that are for a task."""
        earlier = message.replied_to
        post = self.outbox.task_posts.get(f"{earlier.chat.id}/{earlier.message_id}") if earlier else None
        # Outside a supergroup, the id may be that of another bot's message.
        is_certain = post and (
            message.chat.type == "supergroup" or bot_for(self.bots, post.place, post.agent) is self.bot
        )
        return post if is_certain else None

    def _addressed(self, room: ChatRoom, messages: list[TelegramMessage]) -> list[str]:
        names = [name for each in messages if not each.forward_origin for name in mentions_in(each.full_text)]
        by_username = self._agents_by_username() if names else {}
        earlier = messages[0].replied_to
        author = self.outbox.authors.get(f"{earlier.chat.id}/{earlier.message_id}") if earlier else None
        return room.addressed([by_username.get(name, name) for name in names], author)

    def _agents_by_username(self) -> dict[str, str]:
        """Map the username of each bot that Telegram has identified to its name. A bad token blocks no other bot."""
        return {bot.me.username.lower(): name for name, bot in self.bots.items() if bot.is_known()}

    def _is_mine(self, message: TelegramMessage, agent: str | None) -> bool:
        """Say whether this bot should handle a message.

        In a plain group no id shows that two bots saw the same message, so only the bot that would answer handles it.
        """
        return message.chat.type != "group" or bot_for(self.bots, ChatAddress(message.chat.id), agent) is self.bot


def _is_shared(room: ChatRoom, agent: str) -> bool:
    return agent != room.default or room.is_project
