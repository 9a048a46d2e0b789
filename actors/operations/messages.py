"""Sending an agent a message, and steering a conversation."""

import re
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused, Unknown
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import Append, record_at
from fleetlog.events.messages import (
    MAIN,
    MAX_MESSAGE_BYTES,
    PRIVATE,
    ConversationCleared,
    MessageReceived,
    MessageReplied,
    ModeChosen,
    ModelChosen,
)
from fleetlog.events.rules.routing import Room, default_of, room_of_topic
from fleetlog.events.rules.signals import mentions_in, slash_in
from fleetlog.events.settings import Mode
from fleetlog.events.text import MAX_ATTACHED_BYTES, Attachment, Text

_MODEL = re.compile(r"\w[\w.:/@\[\]-]{0,99}")
_CONVERSATION = re.compile(r"[\w.:-]{1,64}")


class Letter(Struct, frozen=True, kw_only=True):
    """Where a message goes, and how it is to be answered."""

    agent: str
    conversation: str = MAIN
    model: str | None = None
    max_turns: int | None = None
    workdir: Path | None = None
    quote: Text | None = None
    attachments: tuple[Attachment, ...] = ()


def letter_for(caller: Caller, channel: str, agent: str | None, text: str, parent: int | str | None) -> Letter:
    """A channel is an agent, or a topic by its id or name. `parent` is the seq of the message that is replied to."""
    settings, name = caller.settings, channel.strip().lower()
    earlier = record_at(caller.log, int(parent)) if parent and re.fullmatch(r"\d{1,15}", str(parent)) else None
    quoted = earlier.event if earlier and isinstance(earlier.event, MessageReceived | MessageReplied) else None
    if parent and (not quoted or quoted.private):
        raise Unknown(f"There is no message {str(parent)[:40]} to reply to. Give an earlier answer's response_id.")
    thread = topic.thread_id if (topic := settings.telegram.topics.get(name)) else None
    if name in settings.agents or not (thread or re.fullmatch(r"\d{1,15}", name)):
        room = Room(MAIN, caller.known_agent(name))
    else:
        room = room_of_topic(settings, thread or int(name))
    chosen = (
        caller.known_agent(agent) if agent else room.addressed(mentions_in(text), quoted.agent if quoted else None)[0]
    )
    return Letter(agent=chosen, conversation=room.conversation, quote=quoted.text if quoted else None)


def send_message(caller: Caller, letter: Letter, text: str, key: str | None = None) -> int:
    """Append a message and return its seq. A key that this agent has seen returns the first seq."""
    agent, body = caller.known_agent(letter.agent), Text.of(text)
    if body.size > MAX_MESSAGE_BYTES:
        raise Refused(f"The message has {body.size:,} bytes, over the limit of 1 MiB. Send a file's path instead.")
    if sum(file.body.size for file in letter.attachments) > MAX_ATTACHED_BYTES:
        raise Refused("The files are over the limit of 50 MB. Send their paths instead.")
    if not text.strip() and not letter.attachments:
        raise Refused("The message is empty. Give some text, or `-` to read it from standard input.")
    conversation = conversation_named(letter.conversation)
    if private := conversation.partition(":")[0] == PRIVATE:
        caller.must_be_operator("write in a private conversation")
    served = caller.served
    if served and served.private:  # what is said in private stays so when it is passed on
        conversation, private = f"{served.conversation}:{conversation}", True
    message = MessageReceived(
        agent=agent,
        text=body,
        conversation=conversation,
        private=private,
        origin=replace(served.origin, signed=True) if served and served.origin else None,
        quote=letter.quote,
        attachments=letter.attachments,
        hops=caller.next_hop(),
        model=model_named(caller, letter.model) if letter.model else None,
        max_turns=letter.max_turns,
        workdir=str(letter.workdir.resolve()) if letter.workdir else None,
    )
    # A key is the sender's own text, so only its hash is kept.
    stored_key = None if key is None else f"send/{agent}/{sha256(key.encode(errors='replace')).hexdigest()[:32]}"
    called = call_workflow(caller, message, stored_key)
    return (called or caller.log.append(Append([message], caller.by, caller.cause, key=stored_key)))[0].seq


def call_workflow(caller: Caller, message: MessageReceived, key: str | None) -> list[Record] | None:
    """Append the message with its workflow, if it calls one. Only a person can, since that is many runs."""
    if caller.agent or not (typed := slash_in(message.text.said)):
        return None
    from fleetlog.actors.operations.workflows.calling import call

    return call(caller, message, *typed, key)


def conversation_named(typed: str) -> str:
    if not _CONVERSATION.fullmatch(typed):
        raise Refused("A conversation's name has up to 64 letters, digits and . : _ - characters. Choose another.")
    return typed.lower()


def clear_conversation(caller: Caller, agent: str, conversation: str) -> None:
    caller.must_be_operator("clear a conversation")
    caller.log.append(Append([ConversationCleared(agent=agent, conversation=conversation)], caller.by))


def choose_model(caller: Caller, agent: str, conversation: str, model: str | None) -> None:
    caller.must_be_operator("choose a model")
    chosen = ModelChosen(agent=agent, conversation=conversation, model=model_named(caller, model) if model else None)
    caller.log.append(Append([chosen], caller.by))


def model_named(caller: Caller, typed: str) -> str:
    if not _MODEL.fullmatch(model := typed.strip()) or caller.log.masker.mask(model) != model:
        raise Refused("That is not a model's name. Give one such as opus, or a slot such as small.")
    return model


def choose_mode(caller: Caller, agent: str, conversation: str, mode: Mode | None) -> None:
    caller.must_be_owner("change the permissions")
    caller.log.append(Append([ModeChosen(agent=agent, conversation=conversation, mode=mode)], caller.by))


def default_agent(caller: Caller) -> str:
    return default_of(caller.settings)
