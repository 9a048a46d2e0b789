"""Which agent answers in each Telegram chat or topic, and which chat or topic a name means."""

from collections.abc import Sequence

from msgspec import Struct

from fleetlog.events.errors import NotFound, Refused, did_you_mean
from fleetlog.events.messages import MAIN, PRIVATE, is_private
from fleetlog.events.rules.access.owners import first_owner_chat
from fleetlog.events.settings import Settings, TelegramSettings, TelegramTopicSettings
from fleetlog.events.telegram import GENERAL, SHARED_BOT, ChatAddress

_TOPIC = "topic:"


class ChatRoom(Struct, frozen=True):
    """A chat or topic as the fleet sees it: its conversation, and the agents that answer there."""

    conversation: str
    default: str
    members: tuple[str, ...] = ()  # the agents that a mention can address instead

    @property
    def is_project(self) -> bool:
        return self.conversation.startswith(_TOPIC)

    def addressed(self, mentioned: Sequence[str], replied_to: str | None) -> list[str]:
        """Return the agents that a message is for: those it mentions, or the one it replies to, or the default."""
        called = [agent for agent in dict.fromkeys(mentioned) if agent in self.members]
        return called or [replied_to if replied_to and replied_to in self.members else self.default]


def is_allowed(telegram: TelegramSettings, chat: int) -> bool:
    return chat in telegram.allowed_chat_ids or chat == telegram.group_chat_id


def group_of(telegram: TelegramSettings) -> int | None:
    """Return the group whose topics the settings name. Only a group has a negative id."""
    return telegram.group_chat_id or next((chat for chat in telegram.allowed_chat_ids if chat < 0), None)


def room_at(settings: Settings, chat: int, thread: int | None, bot: str) -> ChatRoom:
    """Return the room of a chat and topic, as one bot sees it."""
    telegram, agents = settings.telegram, settings.agents
    default = default_agent_of(settings)
    if chat > 0:
        conversation = PRIVATE if chat == first_owner_chat(settings) else f"{PRIVATE}:{chat}"
        return ChatRoom(conversation, bot) if bot != SHARED_BOT else ChatRoom(conversation, default, tuple(agents))
    if chat != group_of(telegram):
        return ChatRoom(f"chat:{chat}:{thread or GENERAL}", default, tuple(agents))
    return room_of_topic(settings, thread or GENERAL)


def default_agent_of(settings: Settings) -> str:
    """Return the fleet's default agent, or refuse if it has no agent."""
    if not settings.agents:
        raise Refused("There is no agent yet. Add one with `fleetlog agent create NAME`.")
    return settings.default_agent or next(iter(settings.agents))


def room_of_topic(settings: Settings, thread: int) -> ChatRoom:
    """Return the room of a topic in the fleet's group, or refuse a topic that no agent has."""
    telegram, agents = settings.telegram, settings.agents
    default = default_agent_of(settings)
    for name, topic in telegram.topics.items():
        if topic.thread_id == thread:
            members = tuple(agent for agent in topic.agents if agent in agents)
            if not members:
                raise Refused(f"The topic {name} lists no agent. Add one to telegram.topics.{name}.agents.")
            first = topic.default_agent if topic.default_agent and topic.default_agent in agents else members[0]
            return ChatRoom(f"{_TOPIC}{name}", first, members)
    if agent := next((name for name, agent_settings in agents.items() if agent_settings.thread_id == thread), None):
        return ChatRoom(MAIN, agent)
    if thread == GENERAL or str(thread) == telegram.announce:
        return ChatRoom("general" if thread == GENERAL else "announcements", default, tuple(agents))
    raise NotFound(f"No agent has this topic. To give it one: fleetlog config set agents.NAME.thread_id {thread}")


def topic_of(settings: Settings, conversation: str) -> TelegramTopicSettings | None:
    """Return the project topic that a conversation is, if it is one."""
    return settings.telegram.topics.get(conversation.removeprefix(_TOPIC)) if conversation.startswith(_TOPIC) else None


def teammates(settings: Settings, agent: str, conversation: str) -> list[str]:
    """Return the agents to which an answer in this conversation can hand work."""
    if is_private(conversation):
        return []
    topic = topic_of(settings, conversation)
    return [name for name in settings.agents if name != agent and (not topic or name in topic.agents)]


def address_named(settings: Settings, typed: str) -> ChatAddress:
    """Return the address that a name means, or refuse.

    The name is an agent, a project topic, a topic's id, `general`, or `owner` for the first owner's private chat.
    """
    telegram = settings.telegram
    name = typed.strip().lower()
    threads = {"general": GENERAL} | {topic: each.thread_id for topic, each in telegram.topics.items()}
    threads |= {agent: each.thread_id for agent, each in settings.agents.items() if each.thread_id}
    thread = threads.get(name)
    if not thread and name.isdecimal() and len(name) < 16:
        thread = int(name)
    if thread:
        if not (group := group_of(telegram)):
            raise Refused("No Telegram group is set. Run `fleetlog init`, or set telegram.group_chat_id.")
        return ChatAddress(group, None if thread == GENERAL else thread)
    if name == "owner":
        if (chat := first_owner_chat(settings)) is None:
            raise Refused("No Telegram owner is set. Run `fleetlog init`, or set telegram.owner_user_ids.")
        return ChatAddress(chat, bot=SHARED_BOT)
    if name in settings.agents:
        raise Refused(f"{name} has no topic. Run `fleetlog init`, or set agents.{name}.thread_id.")
    hint = did_you_mean(name, [*threads, "owner"]) or " Give an agent, a project topic, a topic's id, or general."
    raise Refused(f"There is no topic {typed[:80]!r}.{hint}")


def default_address(settings: Settings, agent: str | None) -> ChatAddress | None:
    """Return where to post a message from an agent, or from the fleet, that is not a reply to anything."""
    for name in (agent, settings.telegram.announce, "general", "owner"):
        try:
            return address_named(settings, name or "")
        except Refused:
            continue
    return None
