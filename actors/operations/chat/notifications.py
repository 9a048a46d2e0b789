"""Telegram from outside a conversation: its bots, a script's post, and a group that moved."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from fleetlog.actors.instance.identity import variable
from fleetlog.actors.instance.settings_file import Table, put
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import change_settings
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.control import AlertRaised
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import AppendRequest, strings
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.chat.routing import home_of, is_allowed, place_named
from fleetlog.events.telegram import SHARED_BOT, ChatMoved, PostQueued
from fleetlog.events.text import MAX_ATTACHED_BYTES, Attachment, Text

_MOST_CHARACTERS = 10_000


def token_name(bot: str) -> str:
    return variable("fleetlog" if bot == SHARED_BOT else bot, "TELEGRAM_TOKEN")


def bot_tokens(fleet: OpenInstance) -> dict[str, str]:
    """Telegram lets one poll run for a token, so one that is given twice is the first bot's."""
    bots: dict[str, str] = {}
    for bot in (SHARED_BOT, *fleet.settings.agents):
        if (token := fleet.recorder.secret(token_name(bot))) and token not in bots.values():
            bots[bot] = token
    return bots


def notify(caller: Caller, topic: str | None, text: str, paths: Sequence[Path] = ()) -> int | None:
    """The post's seq, or None if the topic got the same in the last minute."""
    settings, body = caller.settings, Text.of(caller.log.masker.mask(text))
    if not (place := place_named(settings, topic) if topic else home_of(settings, caller.principal.agent)):
        raise Refused("Telegram is not set up. Run `fleetlog init`.")
    if body.size > MAX_MESSAGE_BYTES or not (text.strip() or paths):
        raise Refused("The text is empty, or over the limit of 1 MiB. Give a shorter one, or a --file.")
    if sum(path.stat().st_size for path in paths) > MAX_ATTACHED_BYTES or not all(p.stat().st_size for p in paths):
        raise Refused("Telegram takes no empty file, and 50 MB at most. Send a path or a link instead.")
    files = tuple(Attachment.of(path.name, path.read_bytes()) for path in paths)
    agent = caller.principal.agent or (topic.lower() if topic and topic.lower() in settings.agents else None)
    post = PostQueued(place=place, texts=(body,), markdown=True, files=files, agent=agent)
    folds = Folds(caller.log)
    outbox = folds.add(Outbox())

    def is_same(other: PostQueued) -> bool:
        if files or sum(part.size for part in other.texts) != body.size:
            return False
        return Text.of("".join(strings(caller.log, other.texts))) == body

    records = folds.decide(lambda: [] if any(map(is_same, outbox.recent(place, caller.now()))) else [post], caller.by)
    return records[0].seq if records else None


def ask_owner(caller: Caller, question: str) -> str:
    """Returns where it was put."""
    if not question.strip() or len(question) > _MOST_CHARACTERS:
        raise Refused(f"Put the question in up to {_MOST_CHARACTERS:,} characters.")
    served = caller.served
    place = served.origin.place if served and served.origin else home_of(caller.settings, caller.principal.agent)
    heading = f"{caller.principal.agent or 'A client'} asks: "
    event: Event
    if place and bot_tokens(caller):
        event = PostQueued(
            place=place, texts=(Text.of(heading), Text.of(question)), markdown=True, agent=caller.principal.agent
        )
    elif served and served.private:
        raise Refused("This conversation is private, so put the question in your reply.")
    else:
        subject, until = f"question/{caller.log.head()}", caller.now() + timedelta(days=1)
        event = AlertRaised(subject=subject, text=Text.of(heading + question), until=until)
    caller.log.append(AppendRequest([event], caller.by))
    return "in Telegram" if isinstance(event, PostQueued) else "in `fleetlog status`, for a day"


def follow_chat(caller: Caller, old: int, new: int) -> None:
    """A group that becomes a supergroup gets a new id, in the outbox and in fleet.toml."""

    def renumber(document: Table) -> None:
        if old in telegram.allowed_chat_ids:
            chats = dict.fromkeys(new if chat == old else chat for chat in telegram.allowed_chat_ids)
            put(document, ("telegram", "allowed_chat_ids"), list(chats))
        if old == telegram.group_chat_id:
            put(document, ("telegram", "group_chat_id"), new)

    caller.log.append(AppendRequest([ChatMoved(old=old, new=new)], "telegram"))
    if is_allowed(telegram := caller.settings.telegram, old):
        change_settings(caller, renumber)
