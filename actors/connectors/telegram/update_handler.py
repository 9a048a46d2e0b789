"""Turns an update into events: a message for its agents, a command's effects, or a short answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Lock

import structlog

from fleetlog.actors.connectors.telegram import commands
from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError, bot_for
from fleetlog.actors.connectors.telegram.buttons import handle_tap
from fleetlog.actors.connectors.telegram.login import ClaudeLoginFlow
from fleetlog.actors.connectors.telegram.media import has_media, read_content
from fleetlog.actors.connectors.telegram.updates import TelegramMessage, TelegramUpdate
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.messages import call_workflow
from fleetlog.actors.operations.chat.secret_notice import secret_notice
from fleetlog.actors.operations.tasks.remarks import tell_task
from fleetlog.events.errors import Refused, StorageError
from fleetlog.events.event import Event
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import PRIVATE, MessageReceived
from fleetlog.events.rules.access.owners import telegram_person
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.routing import ChatRoom, is_allowed
from fleetlog.events.rules.parsing.control_words import mentions_in
from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.telegram import ChatAddress, MessageOrigin
from fleetlog.events.text import Attachment, Text

# Bots that see the same message handle it in turn, or each would run its command before the other stored the key.
_MESSAGE_LOCKS = [Lock() for _ in range(64)]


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

    def take(self, updates: list[TelegramUpdate]) -> None:
        """Handle one update, or all the updates of an album."""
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
            handle_tap(self.caller.acting_for(telegram_person(tap.sender.id)), self.bot, tap, first)
        elif sender := first.sender_chat or (first.sender if first.sender and not first.sender.is_bot else None):
            with _MESSAGE_LOCKS[first.message_id % len(_MESSAGE_LOCKS)]:
                self._handle_messages(self.caller.acting_for(telegram_person(sender.id)), messages)

    def _handle_messages(self, caller: Caller, messages: list[TelegramMessage]) -> None:
        first = messages[0]
        if not (first.full_text or first.is_unreadable or has_media(first)):
            return
        # In a supergroup every bot sees a message under one id. Elsewhere each bot has ids of its own.
        is_common = first.chat.type == "supergroup"
        key = f"telegram/{first.chat.id}/{first.message_id}{'' if is_common else f'/{self.bot.id}'}"
        if caller.log.append(AppendRequest([], caller.by, key=key)):
            return  # the key is stored, so this message was handled before
        address = ChatAddress(first.chat.id, first.thread, self.bot.name if first.chat.id > 0 else None)
        try:
            events = self._events(caller, messages, address, key)
        except (TelegramError, StorageError):
            raise
        except Refused as refusal:
            events = self._reply(first, str(refusal)) if self._is_mine(first, None) else []
        caller.log.append(AppendRequest(events, caller.by, key=key))

    def _events(self, caller: Caller, messages: list[TelegramMessage], address: ChatAddress, key: str) -> list[Event]:
        first = messages[0]
        screen = commands.TelegramCommandContext(caller, self.bot, first, address, key, self.login)
        if typed := commands.command_in(first.full_text):
            if typed.bot and typed.bot.lower() != self.bot.me.username.lower():
                return []
            if command := screen.find(typed):
                if not (typed.bot or self._is_mine(first, None)):
                    return []
                answer = command.answer(screen, typed.argument)
                return self._reply(first, answer.text, answer.files)
        elif task := self._task_replied_to(caller, first):
            return self._tell(screen, task, messages)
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
                origin=MessageOrigin(address, first.message_id, signed=_is_shared(room, agent)),
                quote=Text.of(quoted) if quoted and not commands.holds_code(quoted) else None,
                attachments=attachments,
                steer=not typed,
            )
            for agent in agents
        ]
        notice = secret_notice(caller, text, *(file.body for file in attachments), agent=agents[0])
        notice_posts = self._reply(first, f"{notice} {commands.DELETE_IT}") if notice else []
        received = events[0]
        if isinstance(received, MessageReceived) and call_workflow(caller, received, key):
            if notice_posts:  # the workflow has taken the message's key
                caller.log.append(AppendRequest(notice_posts, caller.by, key=f"{key}/notice"))
            return []
        events += notice_posts
        if self.is_paused():
            events += self._reply(first, "The fleet is paused. This is kept, and is answered after /resume.")
        return events

    def _task_replied_to(self, caller: Caller, message: TelegramMessage) -> Task | None:
        """Return the task whose post a message replies to, unless it has been completed since."""
        earlier = message.replied_to
        post = self.outbox.task_posts.get(f"{earlier.chat.id}/{earlier.message_id}") if earlier else None
        # Outside a supergroup, the id may be that of another bot's message.
        if not post or (
            message.chat.type != "supergroup" and bot_for(self.bots, post.place, post.agent) is not self.bot
        ):
            return None
        task = fold(caller.log, Board()).tasks.get(post.task)
        return task if task and not task.spec.script and post.seq > task.round_began else None

    def _tell(
        self, screen: commands.TelegramCommandContext, task: Task, messages: list[TelegramMessage]
    ) -> list[Event]:
        caller = screen.caller
        text, attachments = read_content(self.bot, messages, caller.settings.telegram.voice_model)
        told = tell_task(caller, task.id, text, answers=bool(task.question), key=f"{screen.key}/tell")
        no_files = "A task takes no files, so it has only the words." if attachments else None
        return self._reply(
            messages[0], " ".join(filter(None, (told.sentence, no_files, screen.secret_notice(text, None))))
        )

    def _addressed(self, room: ChatRoom, messages: list[TelegramMessage]) -> list[str]:
        names = [name for message in messages for name in mentions_in(message.full_text)]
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

    def _reply(self, message: TelegramMessage, text: str, files: tuple[Attachment, ...] = ()) -> list[Event]:
        address = ChatAddress(message.chat.id, message.thread, self.bot.name)
        return post_to(MessageOrigin(address, message.message_id), text, files=files)


def _is_shared(room: ChatRoom, agent: str) -> bool:
    return agent != room.default or room.is_project
