"""Which agent a place in Telegram belongs to, and which place a name means."""

from collections.abc import Sequence

from msgspec import Struct

from fleetlog.events.errors import NotFound, Refused, did_you_mean
from fleetlog.events.messages import MAIN, PRIVATE
from fleetlog.events.rules.access.owners import first_owner_chat
from fleetlog.events.settings import Settings, TelegramSettings
from fleetlog.events.telegram import GENERAL, SHARED_BOT, ChatAddress

_TOPIC = "topic:"


class ChatRoom(Struct, frozen=True):
    """A chat or topic as the fleet sees it: its conversation, and the agents that answer there."""

    conversation: str
    default: str
    members: tuple[str, ...] = ()  # whom a mention can call on instead

    @property
    def is_project(self) -> bool:
        return self.conversation.startswith(_TOPIC)

    def addressed(self, mentioned: Sequence[str], replied_to: str | None) -> list[str]:
        called = [agent for agent in dict.fromkeys(mentioned) if agent in self.members]
        return called or [replied_to if replied_to and replied_to in self.members else self.default]


def is_allowed(telegram: TelegramSettings, chat: int) -> bool:
    return chat in telegram.allowed_chat_ids or chat == telegram.group_chat_id


def group_of(telegram: TelegramSettings) -> int | None:
    """The group whose topics the settings name. Only a group's id is negative."""
    return telegram.group_chat_id or next((chat for chat in telegram.allowed_chat_ids if chat < 0), None)


def room_at(settings: Settings, chat: int, thread: int | None, bot: str) -> ChatRoom:
    telegram, agents, default = settings.telegram, settings.agents, default_of(settings)
    if chat > 0:
        conversation = PRIVATE if chat == first_owner_chat(settings) else f"{PRIVATE}:{chat}"
        return ChatRoom(conversation, bot) if bot != SHARED_BOT else ChatRoom(conversation, default, tuple(agents))
    if chat != group_of(telegram):
        return ChatRoom(f"chat:{chat}:{thread or GENERAL}", default, tuple(agents))
    return room_of_topic(settings, thread or GENERAL)


def default_of(settings: Settings) -> str:
    if not settings.agents:
        raise Refused("There is no agent yet. Add one with `fleetlog agent create NAME`.")
    return settings.default_agent or next(iter(settings.agents))


def room_of_topic(settings: Settings, thread: int) -> ChatRoom:
    telegram, agents, default = settings.telegram, settings.agents, default_of(settings)
    for name, topic in telegram.topics.items():
        if topic.thread_id == thread:
            if not (members := tuple(agent for agent in topic.agents if agent in agents)):
                raise Refused(f"The topic {name} lists no agent. Add one to telegram.topics.{name}.agents.")
            first = topic.default_agent if topic.default_agent and topic.default_agent in agents else members[0]
            return ChatRoom(f"{_TOPIC}{name}", first, members)
    if agent := next((name for name, own in agents.items() if own.thread_id == thread), None):
        return ChatRoom(MAIN, agent)
    if thread == GENERAL or str(thread) == telegram.announce:
        return ChatRoom("general" if thread == GENERAL else "announcements", default, tuple(agents))
    raise NotFound(f"No agent has this topic. To give it one: fleetlog config set agents.NAME.thread_id {thread}")


def teammates(settings: Settings, agent: str, conversation: str) -> list[str]:
    """Whom an answer in this conversation can hand work to."""
    if conversation.partition(":")[0] == PRIVATE:
        return []
    topic = settings.telegram.topics.get(conversation.removeprefix(_TOPIC)) if conversation.startswith(_TOPIC) else None
    return [name for name in settings.agents if name != agent and (not topic or name in topic.agents)]


def place_named(settings: Settings, typed: str) -> ChatAddress:
    """An agent, a project topic, a topic's id, `general`, or `owner` for the first owner's private chat."""
    telegram, name = settings.telegram, typed.strip().lower()
    threads = {"general": GENERAL} | {topic: each.thread_id for topic, each in telegram.topics.items()}
    threads |= {agent: own.thread_id for agent, own in settings.agents.items() if own.thread_id}
    if thread := threads.get(name) or (name.isdecimal() and len(name) < 16 and int(name)):
        if not (group := group_of(telegram)):
            raise Refused("No Telegram group is set. Run `fleetlog init`, or set telegram.group_chat_id.")
        return ChatAddress(group, None if thread == GENERAL else thread)
    if name == "owner":
        if (chat := first_owner_chat(settings)) is None:
            raise Refused("No Telegram owner is set. Run `fleetlog init`, or set telegram.owner_user_ids.")
        return ChatAddress(chat, bot=SHARED_BOT)
    if name in settings.agents:
        raise Refused(f"{name} has no topic. Run `fleetlog init`, or set agents.{name}.thread_id.")
    way_out = did_you_mean(name, [*threads, "owner"]) or " Give an agent, a project topic, a topic's id, or general."
    raise Refused(f"There is no topic {typed[:80]!r}.{way_out}")


def home_of(settings: Settings, agent: str | None) -> ChatAddress | None:
    """Where a word from an agent, or from the fleet, goes when it answers nothing."""
    for name in (agent, settings.telegram.announce, "general", "owner"):
        try:
            return place_named(settings, name or "")
        except Refused:
            continue
    return None
