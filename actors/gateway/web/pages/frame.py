"""The data of the navigation around every page, and the choices that the forms offer."""

import shutil
from datetime import datetime

from msgspec import Struct

from fleetlog.actors.gateway.api.table import RouteTable
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.creation import usable_backend
from fleetlog.actors.operations.fleet.profiles import PROFILE_RUNNERS, AgentProfile, profile_of
from fleetlog.actors.operations.scheduling.schedule import is_paused
from fleetlog.actors.operations.status.overview import count_waiting
from fleetlog.actors.operations.tasks.board import list_lists
from fleetlog.actors.operations.tasks.known_projects import known_projects
from fleetlog.events.log.protocol import record_at
from fleetlog.events.rules.chat.routing import default_agent_of
from fleetlog.events.runners import traits_of
from fleetlog.events.settings import BackendSettings

routes = RouteTable()


class AppSetup(Struct, frozen=True):
    """What every page needs before it can be drawn."""

    agents: list[str]
    default: str | None
    timezone: str
    seq: int
    began: datetime  # the time of the log's first event


class AppState(Struct, frozen=True):
    """What the navigation shows."""

    paused: bool
    waiting: int  # how many things wait for the operator


class TaskChoices(Struct, frozen=True):
    """What a task's form offers."""

    lists: list[str]
    projects: dict[str, str]  # each folder, with its name
    scripts: list[str]


class AgentChoices(Struct, frozen=True):
    """What an agent's form offers."""

    runners: dict[str, str | None]  # each, with the command that installs it if it is missing
    usable: BackendSettings | None
    projects: list[str]


@routes.get("/app/setup")
def setup(caller: Caller) -> AppSetup:
    settings = caller.settings
    first = record_at(caller.log, 1)
    return AppSetup(
        list(settings.agents),
        default_agent_of(settings) if settings.agents else None,
        settings.timezone,
        caller.log.head_seq(),
        first.time if first else caller.now(),
    )


@routes.get("/app/state")
def state(caller: Caller) -> AppState:
    return AppState(is_paused(caller), count_waiting(caller))


@routes.get("/app/task-choices")
def task_choices(caller: Caller) -> TaskChoices:
    return TaskChoices(list(list_lists(caller)), known_projects(caller), list(caller.settings.scripts))


@routes.get("/app/agent-choices")
def agent_choices(caller: Caller) -> AgentChoices:
    runners = {name: None if shutil.which(name) else traits_of(name).install_command for name in PROFILE_RUNNERS}
    return AgentChoices(runners, usable_backend(caller), list(caller.settings.projects))


@routes.get("/app/profiles")
def profiles(caller: Caller) -> dict[str, AgentProfile]:
    return {name: profile_of(caller, name) for name in caller.settings.agents}
