"""Sending an agent a message, and steering a conversation."""

import re
from hashlib import sha256

from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.session_ids import SessionId, project_folder_of
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.composing import SendOptions, compose_message
from fleetlog.actors.operations.validation import model_named
from fleetlog.events.errors import NotFound
from fleetlog.events.event import Record
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest, record_at
from fleetlog.events.messages import (
    MAIN,
    ConversationCleared,
    MessageReceived,
    MessageReplied,
    ModelChosen,
    PermissionModeChosen,
)
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.routing import ChatRoom, room_of_topic
from fleetlog.events.rules.chat.waiting import describe_wait, wait_of
from fleetlog.events.rules.parsing.control_words import mentions_in
from fleetlog.events.rules.parsing.slash import slash_in
from fleetlog.events.settings import Mode


def options_for_channel(
    fleet: OpenInstance, channel: str, agent: str | None, text: str, parent: int | str | None
) -> SendOptions:
    """Work out the agent and the conversation of a message to a channel.

    A channel is an agent, or a topic by its id or name. `parent` is the seq of the message that is replied to.
    """
    settings = fleet.settings
    name = channel.strip().lower()
    earlier = record_at(fleet.log, int(parent)) if parent and re.fullmatch(r"\d{1,15}", str(parent)) else None
    quoted = earlier.event if earlier and isinstance(earlier.event, MessageReceived | MessageReplied) else None
    if parent and (not quoted or quoted.private):
        raise NotFound(f"There is no message {str(parent)[:40]} to reply to. Give an earlier answer's response_id.")
    topic = settings.telegram.topics.get(name)
    thread = topic.thread_id if topic else None
    if name in settings.agents or not (thread or re.fullmatch(r"\d{1,15}", name)):
        room = ChatRoom(MAIN, fleet.known_agent(name))
    else:
        room = room_of_topic(settings, thread or int(name))
    if agent:
        chosen = fleet.known_agent(agent)
    else:
        chosen = room.addressed(mentions_in(text), quoted.agent if quoted else None)[0]
    return SendOptions(agent=chosen, conversation=room.conversation, quote=quoted.text if quoted else None)


def send_message(caller: Caller, options: SendOptions, text: str, key: str | None = None) -> int:
    """Append a message and return its seq. A key that this agent has seen returns the first seq."""
    message = compose_message(caller, options, text)
    # A key is the sender's own text, so only its hash is kept.
    stored_key = key if key is None else f"send/{message.agent}/{sha256(key.encode(errors='replace')).hexdigest()[:32]}"
    called = call_workflow(caller, message, stored_key)
    return (called or caller.log.append(AppendRequest([message], caller.by, caller.cause, key=stored_key)))[0].seq


def wait_notice(fleet: OpenInstance, agent: str, seq: int) -> str | None:
    """Return what to tell the sender of a message that waits for a run's next step, for its end, or for a limit."""
    return describe_wait(fold(fleet.log, Inbox(agent)), seq, fleet.settings)


def is_queued(fleet: OpenInstance, agent: str, seq: int) -> bool:
    """Say whether a message waits for the end of a turn of its conversation."""
    inbox = fold(fleet.log, Inbox(agent))
    return seq in inbox.turns and wait_of(inbox, inbox.turns[seq]) == "queued"


def call_workflow(caller: Caller, message: MessageReceived, key: str | None) -> list[Record] | None:
    """Append the message with its workflow, if it calls one. Only a person can, since that is many runs."""
    if caller.principal.agent or not (typed := slash_in(message.text.content)):
        return None
    # Loaded only for a slash command: the workflows are slow to import, and `send` must be quick.
    from fleetlog.actors.operations.workflows.invocation import invoke_workflow

    if not message.workdir and (folder := project_folder_of(caller, SessionId(message.agent, message.conversation))):
        message = replace(message, workdir=str(folder))
    return invoke_workflow(caller, message, typed.name, typed.argument, key)


def clear_conversation(caller: Caller, agent: str, conversation: str) -> None:
    caller.must_be_operator("clear a conversation")
    caller.log.append(AppendRequest([ConversationCleared(agent=agent, conversation=conversation)], caller.by))


def choose_model(caller: Caller, agent: str, conversation: str, model: str | None) -> None:
    caller.must_be_operator("choose a model")
    chosen = ModelChosen(agent=agent, conversation=conversation, model=model_named(caller, model) if model else None)
    caller.log.append(AppendRequest([chosen], caller.by))


def choose_mode(caller: Caller, agent: str, conversation: str, mode: Mode | None) -> None:
    caller.must_be_owner("change the permissions")
    caller.log.append(
        AppendRequest([PermissionModeChosen(agent=agent, conversation=conversation, mode=mode)], caller.by)
    )
