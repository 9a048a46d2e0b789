"""Message events: a message to an agent, the reply or failure that closes it, and changes to a conversation."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from fleetlog.events.event import AgentEvent
from fleetlog.events.origins import WorkOrigin
from fleetlog.events.runs import Outcome
from fleetlog.events.settings import Mode
from fleetlog.events.telegram import ChatAddress, MessageOrigin
from fleetlog.events.text import Attachment, Text

MAIN = "main"
PRIVATE = "private"
IN_FOLDER = "dir:"  # a conversation with this prefix stays in its folder, whichever screen it goes on in
OWN_FOLDER = "~"  # chosen in place of a project, it means the agent's own folder
MAX_MESSAGE_BYTES = 2**20


def is_private(conversation: str) -> bool:
    return conversation.partition(":")[0] == PRIVATE


def stays_in_folder(conversation: str) -> bool:
    return conversation.removeprefix(f"{PRIVATE}:").startswith(IN_FOLDER)


class PostTarget(Struct, frozen=True, omit_defaults=True):
    """Where to post unasked: one agent's side of a conversation, and its Telegram chat if it has one."""

    agent: str
    conversation: str
    private: bool = False
    place: ChatAddress | None = None


class MessageReceived(AgentEvent, frozen=True, kw_only=True, tag="message.received"):
    """A message that an agent is to answer."""

    text: Text
    conversation: str
    private: bool = False
    occurred_at: datetime | None = None
    origin: MessageOrigin | None = None
    sender_name: str | None = None  # what a chat calls the person who wrote it
    quote: Text | None = None  # the message that it replies to
    attachments: tuple[Attachment, ...] = ()
    hops: int = 0  # how many times agents have handed this work on
    work_origin: WorkOrigin | None = None  # None for a person's message, which is an origin itself
    workflow: str | None = None  # the workflow that answers it, in place of a run
    subagent: str | None = None  # the subagent whose result it is
    steer: bool = False  # it joins a run that is open in its conversation, if that runner can take it
    # The sender's overrides for this one turn.
    model: str | None = None
    max_turns: int | None = None
    workdir: str | None = None


class MessageReplied(AgentEvent, frozen=True, kw_only=True, tag="message.replied"):
    """An agent's reply, which closes the message at seq `reply_to`."""

    text: Text
    reply_to: int
    run: str
    conversation: str
    private: bool = False
    along_with: int | None = None  # the message whose turn it had joined, and which has the same reply


class MessageSeen(AgentEvent, frozen=True, kw_only=True, tag="message.seen"):
    """The point at which a run took in a message that came during it. That message is closed with the run's own."""

    message: int
    run: str


class MessageDeferred(AgentEvent, frozen=True, kw_only=True, tag="message.deferred"):
    """A wait for a usage limit to reset. The message stays open."""

    message: int
    until: datetime


class MessageRerouted(AgentEvent, frozen=True, kw_only=True, tag="message.rerouted"):
    """The choice of a fallback for a message, since the budget holds the backends before it."""

    message: int
    fallback_index: int


class MessagePosted(AgentEvent, frozen=True, kw_only=True, tag="message.posted"):
    """What an agent says in a conversation without being asked, such as a report or a reminder."""

    text: Text
    conversation: str
    private: bool = False
    task: str | None = None  # that it is about


class MessageImported(AgentEvent, frozen=True, kw_only=True, tag="message.imported"):
    """A message imported from another system. It is history, and nobody answers it."""

    text: Text
    role: Literal["user", "assistant", "system"]
    conversation: str
    occurred_at: datetime
    private: bool = False


class MessageProgressNoted(AgentEvent, frozen=True, kw_only=True, tag="message.noted"):
    """A progress note from the workflow that answers a message."""

    workflow: str
    text: Text


class MessageFailed(AgentEvent, frozen=True, kw_only=True, tag="message.failed"):
    """A failure that closes the message at seq `reply_to` without a reply."""

    reason: Text
    reply_to: int
    outcome: Outcome
    partial: Text | None = None  # as much of an answer as there was
    along_with: int | None = None  # the message whose turn it had joined


class StopRequested(AgentEvent, frozen=True, kw_only=True, tag="agent.stop_requested"):
    """A request to cancel the work that the agent accepted before this event: all, a conversation's or a task's."""

    conversation: str | None = None
    jobs: bool = False  # whether background jobs stop along with that conversation
    task: str | None = None


class ConversationCleared(AgentEvent, frozen=True, kw_only=True, tag="conversation.cleared"):
    """A reset of a conversation: no later prompt includes the messages before it."""

    conversation: str


class ModelChosen(AgentEvent, frozen=True, kw_only=True, tag="conversation.model_chosen"):
    """The choice of a model for one conversation."""

    conversation: str
    model: str | None  # None for the agent's own


class PermissionModeChosen(AgentEvent, frozen=True, kw_only=True, tag="conversation.mode_chosen"):
    """The choice of a permission mode for one conversation."""

    conversation: str
    mode: Mode | None  # None for the agent's own


class ProjectChosen(AgentEvent, frozen=True, kw_only=True, tag="conversation.project_chosen"):
    """The choice of a project for one conversation."""

    conversation: str
    project: str | None  # a name under [projects] or OWN_FOLDER; None for the topic's, if it has one


class AgentReset(AgentEvent, frozen=True, kw_only=True, tag="agent.reset"):
    """The line between a removed agent and a later one of its name, which gets none of its conversations."""

    stops_work: bool = False  # the later one is being created, and must not answer what the other left open
