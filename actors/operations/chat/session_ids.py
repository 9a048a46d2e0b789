"""A session: one agent in one conversation, under the id AGENT@CONVERSATION."""

import os
import re
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.instance.projects import project_folder, project_path
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.composing import conversation_named
from fleetlog.events.log.folds import fold
from fleetlog.events.messages import IN_FOLDER
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.projects import project_in
from fleetlog.events.rules.fleet.models import chain_for, context_window, enforced_mode
from fleetlog.events.settings import Mode


class SessionId(Struct, frozen=True):
    """The id of one agent's side of one conversation."""

    agent: str
    conversation: str

    @property
    def id(self) -> str:
        return f"{self.agent}@{self.conversation}"


class SessionConfig(Struct, frozen=True, rename="camel"):
    """The runner, model and permissions that the next message of a session will run with."""

    runner: str
    model: str | None
    mode: Mode | None
    window: int
    folder: str | None  # where it is not the agent's own


def parse_session_id(fleet: OpenInstance, session: str, agent: str | None = None) -> SessionId:
    """Parse AGENT@CONVERSATION.

    A conversation's bare name, as `/api/messages` gives it, means that of `agent`, or of the default agent.
    """
    named, _, conversation = session.strip().rpartition("@")
    return SessionId(
        fleet.current_or_removed_agent(named or agent or default_agent(fleet)), conversation_named(conversation)
    )


def conversation_in(folder: Path) -> str:
    """Return the name of the conversation that belongs to a folder."""
    name = re.sub("[^a-z0-9._-]+", "-", folder.name.lower())[:40]
    return f"{IN_FOLDER}{name}-{sha256(os.fsencode(folder)).hexdigest()[:6]}"


def project_name_of(fleet: OpenInstance, session_id: SessionId) -> str | None:
    """Return the project in which a person's next message is answered, if the conversation has one."""
    chosen = fold(fleet.log, Inbox(session_id.agent)).projects.get(session_id.conversation)
    return project_in(fleet.settings, session_id.conversation, chosen)


def project_folder_of(fleet: OpenInstance, session_id: SessionId) -> Path | None:
    """Return the folder of a conversation's project, if it has one. Raises Refused if that is gone."""
    name = project_name_of(fleet, session_id)
    return project_folder(fleet.instance, fleet.settings, name) if name else None


def session_config(fleet: OpenInstance, session_id: SessionId, model: str | None = None) -> SessionConfig:
    """Return what a session's next message will run with, or would with `model`."""
    settings = fleet.settings
    inbox = fold(fleet.log, Inbox(session_id.agent))
    agent_settings = settings.agents[fleet.known_agent(session_id.agent)]
    backend = chain_for(settings, agent_settings, model or inbox.models.get(session_id.conversation))[0]
    mode = enforced_mode(backend.runner, inbox.modes.get(session_id.conversation) or agent_settings.permissions)
    window = context_window(settings, agent_settings, backend)
    folder = inbox.folders.get(session_id.conversation)
    if project := settings.projects.get(project_name_of(fleet, session_id) or ""):
        folder = str(project_path(fleet.instance, project))
    return SessionConfig(backend.runner, backend.model, mode, window, folder)
