"""Naming a repository as a project in fleet.toml, and setting how its tasks are worked."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import enclosing_repository
from fleetlog.actors.host.project_commands import setup_command, test_command
from fleetlog.actors.instance.projects import ProjectOptions, project_name, project_path
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import set_settings
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.tasks.board import Board


class ProjectRow(Struct, frozen=True, kw_only=True):
    """A project, with the commands that are set or were found for it."""

    name: str | None  # None until it is in fleet.toml
    path: str
    setup: str | None
    test: str | None
    copy: tuple[str, ...]
    auto_merge: bool
    auto_push: bool


def project_row(fleet: OpenInstance, folder: Path) -> ProjectRow:
    options = ProjectOptions.of(
        fleet.instance, fleet.settings, fold(fleet.log, Board()), enclosing_repository(folder) or folder, folder
    )
    settings = options.settings
    found_test = read_string(fleet.log, options.test) if options.test else test_command(folder)
    return ProjectRow(
        name=project_name(fleet.instance, fleet.settings, folder),
        path=str(folder),
        setup=setup_command(folder) if settings.setup is None else settings.setup.strip() or None,
        test=found_test if settings.test is None else settings.test.strip() or None,
        copy=settings.copy,
        auto_merge=settings.auto_merge,
        auto_push=settings.auto_push,
    )


def list_projects(fleet: OpenInstance) -> list[ProjectRow]:
    return [project_row(fleet, project_path(fleet.instance, each)) for each in fleet.settings.projects.values()]


def set_project(caller: Caller, folder: Path, values: Mapping[str, object]) -> None:
    """Give a folder its table under [projects], if it has none, and set these keys. None removes a key."""
    name = project_name(caller.instance, caller.settings, folder)
    stem = re.sub(r"[^a-z0-9_-]+", "-", folder.name.lower()).strip("-_")[:32] or "project"
    free = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    table = ("projects", name or next(each for each in free if each not in caller.settings.projects))
    keys = values if name else {"path": str(folder), **values}
    set_settings(caller, {(*table, key): value for key, value in keys.items()})


def check_projects(fleet: OpenInstance) -> str:
    """Refuse a project whose path leads to no repository, since its settings would then apply to nothing."""
    for name, project in fleet.settings.projects.items():
        if not (path := project_path(fleet.instance, project)).is_dir() or not enclosing_repository(path):
            raise Refused(f"projects.{name}.path is {path}, which is in no git repository. Correct it.")
    return "Each is a git repository."
