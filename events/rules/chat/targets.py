"""Posting in a conversation unasked: to its Telegram chat, and to the history of each agent that answers there."""

from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.messages import MessagePosted, MessageReceived, PostTarget, is_private
from fleetlog.events.rules.chat.routing import room_at
from fleetlog.events.settings import Settings
from fleetlog.events.telegram import SHARED_BOT, ChatAddress
from fleetlog.events.text import Text


def target_in(agent: str, conversation: str, place: ChatAddress | None) -> PostTarget:
    return PostTarget(agent, conversation, is_private(conversation), place)


def target_of(message: MessageReceived) -> PostTarget:
    """Return the place where a message was written."""
    place = message.origin.place if message.origin else None
    return PostTarget(message.agent, message.conversation, message.private, place)


def targets_at(settings: Settings, place: ChatAddress, author: str | None = None) -> list[PostTarget]:
    """Return a target for each agent that may be asked about a post in a chat or topic. Some topics have none.

    Those are a project topic's agents. Elsewhere they are the one that answers by default, and the post's author.
    """
    try:
        room = room_at(settings, place.chat, place.thread, place.bot or SHARED_BOT)
    except Refused:
        return []
    others = (agent for agent in room.members if room.is_project or agent == author)
    return [target_in(agent, room.conversation, place) for agent in dict.fromkeys((room.default, *others))]


def add_to_history(target: PostTarget, *texts: Text, task: str | None = None) -> list[Event]:
    """Put texts in a conversation. Each is an event of its own, so that none is copied and erasing one is enough."""
    return [
        MessagePosted(
            agent=target.agent, text=text, conversation=target.conversation, private=target.private, task=task
        )
        for text in texts
    ]


def add_to_histories(targets: list[PostTarget], text: Text, author: str | None = None) -> list[Event]:
    """Put a post in each conversation once. An agent is told if the words are another agent's."""
    events: list[Event] = []
    for target in {(each.agent, each.conversation): each for each in targets}.values():
        credit = [] if author in (None, target.agent) else [Text.of(f"The next post is from {author}.")]
        events += add_to_history(target, *credit, text)
    return events
