"""Imports every message into the conversation that continues it here."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from typing import Literal

from fleetlog.actors.operations.fleet.creation import FIRST_AGENT
from fleetlog.actors.operations.migrate.agentforge.folder import CONVERSATIONS, name_for, parse_source_time
from fleetlog.actors.operations.migrate.databases import SqliteCopy, open_copy
from fleetlog.actors.operations.migrate.migration import DataImport, digest
from fleetlog.actors.operations.migrate.removed_agents import record_former_agents
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.log.texts import MAX_TEXT_BYTES
from fleetlog.events.messages import MAIN, PRIVATE, MessageImported
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.routing import ChatRoom, room_at, room_of_topic
from fleetlog.events.settings import Settings
from fleetlog.events.telegram import GENERAL, SHARED_BOT
from fleetlog.events.text import Text

BATCH_MESSAGES = 2000
_BATCH_BYTES = 8 * 2**20
_BAD_ROWS_NAMED = 100
_TABLE = "conversations"
_ROLES: dict[str, Literal["user", "assistant", "system"]] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
}
_TELEGRAM = re.compile(r"tg-(-?\d{1,18})(?:-t(\d{1,18})|-t\w*)?")
_CHANNEL = re.compile(r"api-channel-(\d{1,18})")


def import_conversations(migration: DataImport, settings: Settings) -> None:
    if not (file := migration.source / CONVERSATIONS).exists():
        return
    batch = dict[str, MessageImported]()
    size = 0
    agents = set[str]()

    def commit() -> None:
        if batch and migration.adds("message", len(batch)):
            if new := {message.agent for message in batch.values()} - agents:
                record_former_agents(migration, new)
                agents.update(new)
            # A message's key commits with it, so a run that is killed has stored each once or not at all.
            migration.caller.log.append_all(
                [AppendRequest([each], migration.caller.by, key=key) for key, each in batch.items()]
            )
        batch.clear()

    with migration.tolerating_damage(), open_copy(file, migration.scratch) as copy:
        for key, message in _new_messages(migration, copy, settings):
            batch[key] = message
            size += message.text.size
            if len(batch) >= BATCH_MESSAGES or size > _BATCH_BYTES:
                commit()
                size = 0
        if copy.columns("pending_retries") and copy.last_row("pending_retries"):
            migration.leave_out("AgentForge was still to try some messages again. Nobody answers them: send them anew.")
    commit()
    for agent in agents:
        fold(migration.caller.log, Inbox(agent))  # leaves a snapshot, or the next command would read the whole history


def _new_messages(migration: DataImport, copy: SqliteCopy, settings: Settings) -> Iterator[tuple[str, MessageImported]]:
    session_id = lru_cache(4096)(partial(_session_id, migration, settings))
    last = copy.last_row(_TABLE)
    bad = 0
    time: datetime | None = None
    rows = copy.rows(_TABLE, ("session_id", "timestamp", "role", "content"), ("agent_name", "metadata"))
    for count, (number, (session, stamp, role, content, named, metadata)) in enumerate(rows):
        if count % BATCH_MESSAGES == 0:
            migration.on_progress(number, max(last, number))
        text = Text.of(content)
        fault = None
        try:
            time = parse_source_time(stamp, time)
        except (ValueError, OverflowError):
            fault = "has a timestamp that is no time"
        if role not in _ROLES or text.size > MAX_TEXT_BYTES:
            fault = "is over 50 MiB" if role in _ROLES else "has an unknown role"
        if fault or not time:
            bad += 1
            if bad <= _BAD_ROWS_NAMED:
                migration.leave_out(f"{copy.file}, message {number} {fault}. Correct it, and run this again.")
            continue
        # Without the path, which may change, and without the text, which may be erased.
        key = f"import/message/{number:010}/{digest(session, stamp, role, text.size)}"
        if not migration.caller.log.keys_with_prefix(key):
            agent, conversation = session_id(session, named or _agent_in(metadata))
            message = MessageImported(
                agent=agent,
                text=text,
                role=_ROLES[role],
                conversation=conversation,
                occurred_at=time,
                private=conversation.startswith(PRIVATE),
            )
            yield key, message
    if bad > _BAD_ROWS_NAMED:
        migration.leave_out(f"{copy.file} has {bad - _BAD_ROWS_NAMED:,} more messages with such faults.")


def _agent_in(metadata: str) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        return str(json.loads(metadata).get("agent") or "") if metadata else ""
    return ""


def _session_id(migration: DataImport, settings: Settings, session: str, named: str) -> tuple[str, str]:
    """Return the agent and the conversation here for one of AgentForge's sessions."""
    default = settings.default_agent or next(iter(settings.agents), FIRST_AGENT)
    separate_conversation = f"agentforge:{name_for(migration.caller.log.masker.mask(session))}"
    room = ChatRoom(separate_conversation, default)
    with suppress(Refused):
        if found := _TELEGRAM.fullmatch(session):
            chat, thread = int(found[1]), int(found[2] or GENERAL)
            separate_conversation = f"{PRIVATE}:{chat}" if chat > 0 else f"chat:{chat}:{thread}"
            room = ChatRoom(separate_conversation, default)  # stands if the next line refuses the chat
            room = room_at(settings, chat, thread, SHARED_BOT)
        elif found := _CHANNEL.fullmatch(session):
            room = room_of_topic(settings, int(found[1]))
    agent = name_for(named) or room.default
    return agent, separate_conversation if room.conversation == MAIN and agent != room.default else room.conversation
