"""Checks what a sender gave, and builds the message that will start a run."""

import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.validation import model_named
from fleetlog.events.errors import Refused
from fleetlog.events.messages import MAIN, MAX_MESSAGE_BYTES, MessageReceived, is_private
from fleetlog.events.rules.parsing.slash import slash_in
from fleetlog.events.text import MAX_ATTACHED_BYTES, Attachment, Text

_CONVERSATION = re.compile(r"[\w.:-]{1,64}")


class SendOptions(Struct, frozen=True, kw_only=True):
    """The options of a message: where it goes, and how it is to be answered."""

    agent: str
    conversation: str = MAIN
    model: str | None = None
    max_turns: int | None = None
    workdir: Path | None = None
    quote: Text | None = None
    attachments: tuple[Attachment, ...] = ()
    steer: bool = False


def compose_message(caller: Caller, options: SendOptions, text: str) -> MessageReceived:
    """Build a message without appending it. Raises Refused for one that may not be sent."""
    agent = caller.known_agent(options.agent)
    body = Text.of(text)
    if body.size > MAX_MESSAGE_BYTES:
        raise Refused(f"The message has {body.size:,} bytes, over the limit of 1 MiB. Send a file's path instead.")
    if sum(file.body.size for file in options.attachments) > MAX_ATTACHED_BYTES:
        raise Refused("The files are over the limit of 50 MB. Send their paths instead.")
    if not text.strip() and not options.attachments:
        raise Refused("The message is empty. Give some text, or `-` to read it from standard input.")
    conversation = conversation_named(options.conversation)
    private = is_private(conversation)
    if private:
        caller.must_be_operator("write in a private conversation")
    if options.workdir:
        caller.must_be_operator("choose the folder that a message is answered in")
    trigger_message = caller.trigger_message
    if trigger_message and trigger_message.private:  # what is said in private stays so when it is passed on
        conversation, private = f"{trigger_message.conversation}:{conversation}", True
    return MessageReceived(
        agent=agent,
        text=body,
        conversation=conversation,
        private=private,
        origin=replace(trigger_message.origin, signed=True) if trigger_message and trigger_message.origin else None,
        quote=options.quote,
        attachments=options.attachments,
        steer=options.steer and not slash_in(text),  # a command is expanded as its own run begins
        hops=caller.next_hop(),
        work_origin=caller.work_origin,
        model=model_named(caller, options.model) if options.model else None,
        max_turns=options.max_turns,
        workdir=str(options.workdir.resolve()) if options.workdir else None,
    )


def conversation_named(typed: str) -> str:
    if not _CONVERSATION.fullmatch(typed):
        raise Refused("A conversation's name has up to 64 letters, digits and . : _ - characters. Choose another.")
    return typed.lower()
