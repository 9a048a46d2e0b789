"""Sending an agent a message, and stopping its work."""

import re
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import Append
from fleetlog.events.messages import MAIN, MAX_MESSAGE_BYTES, PRIVATE, MessageReceived, StopRequested
from fleetlog.events.rules.inbox import Inbox
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text

_CONVERSATION = re.compile(r"[\w.:-]{1,64}")


class Letter(Struct, frozen=True, kw_only=True):
    """Where a message goes, and how it is to be answered."""

    agent: str
    conversation: str = MAIN
    model: str | None = None
    max_turns: int | None = None
    workdir: Path | None = None


def send_message(caller: Caller, letter: Letter, text: str, key: str | None = None) -> int:
    """Append a message and return its seq. A key that this agent has seen returns the first seq."""
    agent, body = caller.known_agent(letter.agent), Text.of(text)
    if body.size > MAX_MESSAGE_BYTES:
        raise Refused(f"The message has {body.size:,} bytes, over the limit of 1 MiB. Send a file's path instead.")
    if not text.strip():
        raise Refused("The message is empty. Give some text, or `-` to read it from standard input.")
    if not _CONVERSATION.fullmatch(letter.conversation):
        raise Refused("A conversation's name has up to 64 letters, digits and . : _ - characters. Choose another.")
    conversation = letter.conversation.lower()
    if private := conversation.partition(":")[0] == PRIVATE:
        caller.must_be_operator("write in a private conversation")
    message = MessageReceived(
        agent=agent,
        text=body,
        conversation=conversation,
        private=private,
        model=letter.model,
        max_turns=letter.max_turns,
        workdir=str(letter.workdir.resolve()) if letter.workdir else None,
    )
    # A key is the sender's own text, so only its hash is kept.
    stored_key = None if key is None else f"send/{agent}/{sha256(key.encode(errors='replace')).hexdigest()[:32]}"
    return caller.log.append(Append([message], caller.by, key=stored_key))[0].seq


def stop_work(caller: Caller, agent: str | None = None, conversation: str | None = None) -> dict[str, int]:
    """End the runs, and close the waiting messages, of one agent or all. Returns how much each had."""
    caller.must_be_operator("stop an agent")
    folds = Folds(caller.log)
    names = [caller.known_agent(agent)] if agent else [*caller.settings.agents, SCRIPTS]
    inboxes = [folds.add(Inbox(name)) for name in names]
    counts: dict[str, int] = {}

    def requests() -> list[StopRequested]:
        counts.clear()
        for inbox in inboxes:
            turns = sum(conversation in (None, turn.message.conversation) for turn in inbox.turns.values())
            if count := turns + (0 if conversation else len(inbox.jobs)):
                counts[inbox.agent] = count
        return [StopRequested(agent=name, conversation=conversation) for name in counts]

    folds.decide(requests, caller.by)
    return counts


def default_agent(caller: Caller) -> str:
    settings = caller.settings
    if not settings.agents:
        raise Refused("There is no agent yet. Add one with `fleetlog agent create NAME`.")
    return settings.default_agent or next(iter(settings.agents))
