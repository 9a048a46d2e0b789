"""What Telegram sends, as far as Fleetlog reads it."""

from typing import Annotated, Any

import msgspec
import structlog
from msgspec import Meta, Struct, field

from fleetlog.events.telegram import GENERAL
from fleetlog.events.text import words_of

ChatId = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]  # fleet.toml can hold no other


class TelegramUser(Struct, frozen=True):
    """A person or a bot."""

    id: int
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    username: str = ""
    can_read_all_group_messages: bool = False

    @property
    def name(self) -> str:
        return _plain_name(f"{self.first_name} {self.last_name}") or _plain_name(self.username)


class TelegramChat(Struct, frozen=True):
    """A private chat, a group or a supergroup."""

    id: ChatId
    type: str = ""
    title: str = ""
    is_forum: bool = False

    @property
    def name(self) -> str:
        return _plain_name(self.title)


class TelegramForwardOrigin(Struct, frozen=True):
    """Where a forwarded message was first written: by a user, by one who hides their account, or in a chat."""

    sender_user: TelegramUser | None = None
    sender_user_name: str = ""
    sender_chat: TelegramChat | None = None
    chat: TelegramChat | None = None

    @property
    def name(self) -> str:
        author = self.sender_user or self.sender_chat or self.chat
        return (author.name if author else _plain_name(self.sender_user_name)) or "someone"


def _plain_name(name: str) -> str:
    """Return a name that its bearer chose, as a few words that cannot pass for a part of a prompt."""
    return words_of(name, " ").strip()[:40]


class TelegramFile(Struct, frozen=True):
    """A file that can be downloaded by its id."""

    file_id: str
    file_name: str = ""
    file_size: int = 0
    duration: float = 0


class TelegramEntity(Struct, frozen=True, omit_defaults=True):
    """A style or a link on a stretch of a message."""

    type: str
    offset: int  # in UTF-16 units, as is the length
    length: int
    url: str | None = None
    language: str | None = None


class TelegramMessage(Struct, frozen=True):
    """A message in a chat."""

    message_id: int
    chat: TelegramChat
    date: int = 0
    sender: TelegramUser | None = field(default=None, name="from")
    sender_chat: TelegramChat | None = None  # of an anonymous admin, whose `from` is a placeholder
    message_thread_id: int | None = None
    is_topic_message: bool = False
    reply_to_message: "TelegramMessage | None" = None
    forward_origin: TelegramForwardOrigin | None = None
    media_group_id: str | None = None
    migrate_to_chat_id: ChatId | None = None
    migrate_from_chat_id: ChatId | None = None
    text: str = ""
    caption: str = ""
    entities: tuple[TelegramEntity, ...] = ()
    caption_entities: tuple[TelegramEntity, ...] = ()
    photo: tuple[TelegramFile, ...] = ()
    voice: TelegramFile | None = None
    document: TelegramFile | None = None
    audio: TelegramFile | None = None
    video: TelegramFile | None = None
    video_note: TelegramFile | None = None
    # What a person can send and an agent cannot read. One with no known content is a service message.
    sticker: Any = None
    location: Any = None
    contact: Any = None
    poll: Any = None
    dice: Any = None
    story: Any = None
    checklist: Any = None
    rich_message: Any = None

    @property
    def author(self) -> TelegramUser | TelegramChat | None:
        """The person who wrote it, or the chat in whose name they did. None for a bot."""
        return self.sender_chat or (self.sender if self.sender and not self.sender.is_bot else None)

    @property
    def thread(self) -> int | None:
        """The message's topic, if it is in one.

        A reply in General, or in a group with no topics, has a thread id too.
        """
        return self.message_thread_id if self.is_topic_message and self.message_thread_id != GENERAL else None

    @property
    def replied_to(self) -> "TelegramMessage | None":
        """The message that this answers. A topic's creation does not count, as every message in it replies to that."""
        earlier = self.reply_to_message
        return earlier if earlier and earlier.message_id != self.thread else None

    @property
    def full_text(self) -> str:
        """The text or caption, with the address of each link after its label."""
        units = (self.text or self.caption).encode("utf-16-le", "replace")
        for link in sorted(self.entities + self.caption_entities, key=lambda each: -each.offset - each.length):
            if link.type == "text_link":
                end = 2 * (link.offset + link.length)
                units = units[:end] + f" ({link.url})".encode("utf-16-le", "replace") + units[end:]
        return units.decode("utf-16-le", "replace")

    @property
    def is_unreadable(self) -> bool:
        kinds = (self.sticker, self.location, self.contact, self.poll, self.dice, self.story, self.checklist)
        return any(kinds) or (bool(self.rich_message) and not self.text)


class TelegramCallbackQuery(Struct, frozen=True):
    """A tap on a button under a message."""

    id: str
    sender: TelegramUser = field(name="from")
    message: TelegramMessage | None = None
    data: str = ""


class TelegramUpdate(Struct, frozen=True):
    """One item of a poll: a message, a tap, or something that is passed over."""

    update_id: int
    message: TelegramMessage | None = None
    callback_query: TelegramCallbackQuery | None = None


def utf16_length(text: str) -> int:
    """Return a text's length as Telegram counts it."""
    return len(text.encode("utf-16-le", "replace")) // 2


def read_updates(batch: list[Any]) -> list[TelegramUpdate]:
    """Decode a batch of updates. One of an unknown shape comes back empty, so that the poll moves past it."""
    updates = []
    for raw in batch:
        if isinstance(raw, dict) and isinstance(number := raw.get("update_id"), int):
            try:
                updates.append(msgspec.convert(raw, TelegramUpdate))
            except (ValueError, RecursionError):
                structlog.get_logger().warning("passed over an update of an unknown shape", update=number)
                updates.append(TelegramUpdate(number))
    return updates
