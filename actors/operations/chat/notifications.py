"""Reaching people from outside a conversation: a script's or an agent's post, and a question to the owner."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.telegram_bots import bot_tokens
from fleetlog.events.control import AlertRaised
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import AppendRequest, read_strings
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.routing import address_named, default_address
from fleetlog.events.rules.chat.targets import add_to_histories, target_of, targets_at
from fleetlog.events.rules.tasks import remarks
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.tasks import JobAssigned
from fleetlog.events.text import MAX_ATTACHED_BYTES, Attachment, Text

_MAX_CHARACTERS = 10_000


def notify(caller: Caller, topic: str | None, text: str, paths: Sequence[Path] = ()) -> int | None:
    """Queue a post and return its seq, or None if the topic got the same in the last minute."""
    settings = caller.settings
    body = Text.of(caller.log.masker.mask(text))
    if not (place := address_named(settings, topic) if topic else default_address(settings, caller.principal.agent)):
        raise Refused("Telegram is not set up. Run `fleetlog init`.")
    if body.size > MAX_MESSAGE_BYTES or not (text.strip() or paths):
        raise Refused("The text is empty, or over the limit of 1 MiB. Give a shorter one, or a --file.")
    if sum(path.stat().st_size for path in paths) > MAX_ATTACHED_BYTES or not all(p.stat().st_size for p in paths):
        raise Refused("Telegram takes no empty file, and 50 MB at most. Send a path or a link instead.")
    files = tuple(Attachment.of(path.name, path.read_bytes()) for path in paths)
    agent = caller.principal.agent or (topic.lower() if topic and topic.lower() in settings.agents else None)
    task = job.task if isinstance(job := caller.trigger, JobAssigned) else None
    posted = post_to(place, body, agent=agent, markdown=True, files=files, task=task)
    said = body if text.strip() else Text.of(f"(Files: {', '.join(file.name for file in files)})")
    posted += add_to_histories(targets_at(settings, place, agent), said, caller.principal.agent)
    folds = StateTracker(caller.log)
    outbox = folds.add(Outbox())

    def is_same(texts: Sequence[Text]) -> bool:
        if files or sum(part.size for part in texts) != body.size:
            return False
        return Text.of("".join(read_strings(caller.log, texts))) == body

    def rule() -> list[Event]:
        return [] if any(is_same(other.texts) for other in outbox.recent(place, caller.now())) else posted

    records = folds.decide(rule, caller.by)
    return records[0].seq if records else None


def ask_owner(caller: Caller, question: str) -> str:
    """Put a question to the owner, in a chat or else as an alert. Returns where it was put."""
    if not question.strip() or len(question) > _MAX_CHARACTERS:
        raise Refused(f"Put the question in up to {_MAX_CHARACTERS:,} characters.")
    trigger_message = caller.trigger_message
    place = caller.reply_place
    if isinstance(job := caller.trigger, JobAssigned):
        folds = StateTracker(caller.log)
        board = folds.add(Board())
        chat = place if bot_tokens(caller) else None
        folds.decide(
            lambda: remarks.ask(board.task(job.task), job.agent, Text.of(question), chat), caller.by, caller.cause
        )
        return f"on {job.task}, which waits for the answer. End your run now, with no control word"
    heading = f"{caller.principal.agent or 'A client'} asks: "
    agent, asked = caller.principal.agent, Text.of(question)
    targets = [target_of(trigger_message)] if trigger_message else []
    if place and bot_tokens(caller):
        if not (trigger_message and (trigger_message.origin or trigger_message.private)):
            targets += targets_at(caller.settings, place, agent)
        posted = [*post_to(place, heading, asked, agent=agent, markdown=True), *add_to_histories(targets, asked, agent)]
        caller.log.append(AppendRequest(posted, caller.by))
        return "in Telegram"
    if trigger_message and trigger_message.private:
        raise Refused("This conversation is private, so put the question in your reply.")
    until = caller.now() + timedelta(days=1)
    alert = AlertRaised(subject=f"question/{caller.log.head_seq()}", text=Text.of(heading + question), until=until)
    caller.log.append(AppendRequest([alert, *add_to_histories(targets, asked)], caller.by))
    return "in `fleetlog status`, for a day"
