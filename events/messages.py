"""Messages to an agent, and the two ways in which one is closed."""

from datetime import datetime
from typing import Literal

from fleetlog.events.event import AgentEvent
from fleetlog.events.runs import Outcome
from fleetlog.events.settings import Mode
from fleetlog.events.telegram import MessageOrigin
from fleetlog.events.text import Attachment, Text

MAIN = "main"
PRIVATE = "private"
IN_FOLDER = "dir:"  # a conversation with this prefix stays in its folder, whichever screen it goes on in
MAX_MESSAGE_BYTES = 2**20


class MessageReceived(AgentEvent, frozen=True, kw_only=True, tag="message.received"):
    text: Text
    conversation: str
    private: bool = False
    occurred_at: datetime | None = None
    origin: MessageOrigin | None = None
    quote: Text | None = None  # the message that it replies to
    attachments: tuple[Attachment, ...] = ()
    hops: int = 0  # how many times agents have handed this work on
    workflow: str | None = None  # that answers it, in place of a run
    subagent: str | None = None  # whose result it is
    # The sender's wishes for this one turn.
    model: str | None = None
    max_turns: int | None = None
    workdir: str | None = None


class MessageReplied(AgentEvent, frozen=True, kw_only=True, tag="message.replied"):
    text: Text
    reply_to: int
    run: str
    conversation: str
    private: bool = False


class MessageImported(AgentEvent, frozen=True, kw_only=True, tag="message.imported"):
    """What was said in another system. It is history, and nobody answers it."""

    text: Text
    role: Literal["user", "assistant", "system"]
    conversation: str
    occurred_at: datetime
    private: bool = False


class MessageNoted(AgentEvent, frozen=True, kw_only=True, tag="message.noted"):
    """How far the workflow that answers a message has come."""

    workflow: str
    text: Text


class MessageFailed(AgentEvent, frozen=True, kw_only=True, tag="message.failed"):
    reason: Text
    reply_to: int
    outcome: Outcome


class StopRequested(AgentEvent, frozen=True, kw_only=True, tag="agent.stop_requested"):
    """Ends the work that the agent accepted before this event: all of it, or one conversation's."""

    conversation: str | None = None
    jobs: bool = False  # with that conversation, the background work too


class ConversationCleared(AgentEvent, frozen=True, kw_only=True, tag="conversation.cleared"):
    """What was said before this is in no later prompt."""

    conversation: str


class ModelChosen(AgentEvent, frozen=True, kw_only=True, tag="conversation.model_chosen"):
    conversation: str
    model: str | None  # None for the agent's own


class ModeChosen(AgentEvent, frozen=True, kw_only=True, tag="conversation.mode_chosen"):
    conversation: str
    mode: Mode | None  # None for the agent's own
