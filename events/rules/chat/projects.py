"""Which project a conversation works in."""

from fleetlog.events.messages import OWN_FOLDER, MessageReceived
from fleetlog.events.rules.chat.routing import topic_of
from fleetlog.events.rules.chat.targets import targets_at
from fleetlog.events.settings import Settings


def project_in(settings: Settings, conversation: str, chosen: str | None) -> str | None:
    """Return the name of the project that was chosen, or else of the topic's. None means the agent's own folder."""
    topic = topic_of(settings, conversation)
    name = chosen or (topic.project if topic else None)
    return name.lower() if name and name != OWN_FOLDER else None


def project_for(settings: Settings, message: MessageReceived, chosen: str | None) -> str | None:
    """Return the project that a message is answered in.

    An agent can write to any conversation, and must not reach a project that way. So its message gets the project only
    if the work began in that same conversation.
    """
    if message.hops and not message.subagent:
        began_in = targets_at(settings, message.origin.place, message.agent) if message.origin else []
        if not any((each.agent, each.conversation) == (message.agent, message.conversation) for each in began_in):
            return None
    return project_in(settings, message.conversation, chosen)
