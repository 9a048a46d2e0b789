"""Which repository a folder belongs to, and what the operator has set for it."""

import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from fleetlog.actors.host.git import enclosing_repository
from fleetlog.actors.instance.atomic import replace_file
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.changes import TestVerdict
from fleetlog.events.errors import Refused
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.settings import ProjectSettings, Settings
from fleetlog.events.text import Text


class ProjectOptions(Struct, frozen=True, kw_only=True):
    """How a project's worktrees are set up and checked. Where a command is None, the project's files decide."""

    repository: Path
    subfolder: Path = Path()  # in which its tasks work
    settings: ProjectSettings = ProjectSettings(path=".")
    # Those that `--test` and `--lint` gave.
    test: Text | None = None
    lint: Text | None = None

    @classmethod
    def of(
        cls, instance: Instance, settings: Settings, board: Board, repository: Path, folder: Path | None = None
    ) -> Self:
        """Return the options of a repository, or of a folder in it."""
        folder = folder or repository
        name = project_name(instance, settings, folder) or project_name(instance, settings, repository)
        remembered = board.workflows.project(str(repository))
        return cls(
            repository=repository,
            subfolder=folder.relative_to(repository),
            settings=settings.projects[name] if name else ProjectSettings(path=str(repository)),
            test=remembered.test,
            lint=remembered.lint,
        )


class ProjectTestReport(Struct, frozen=True):
    """What a project's tests say of a commit, given which of them failed without it."""

    verdict: TestVerdict
    command: str
    output: str  # its end


def project_path(instance: Instance, project: ProjectSettings) -> Path:
    """Return the real path of a project in the settings. A relative one counts from the instance."""
    typed = os.path.expanduser(project.path.strip())  # noqa: PTH111 - it leaves an unknown ~user alone
    return Path(unicodedata.normalize("NFC", os.path.realpath(instance.root / typed)))


def project_folder(instance: Instance, settings: Settings, name: str) -> Path:
    """Return the folder of a conversation's project, or refuse if the project or its folder is gone."""
    if name not in settings.projects:
        raise Refused(
            f"This conversation's project, {name}, is not under [projects] in fleet.toml. Choose another with /cd,"
            " or register it with `fleetlog project set FOLDER`."
        )
    if not (folder := project_path(instance, settings.projects[name])).is_dir():
        raise Refused(f"The folder of the project {name}, {folder}, is gone. Put it back, or choose another with /cd.")
    return folder


def project_name(instance: Instance, settings: Settings, folder: Path) -> str | None:
    """Return the name of a folder's table under [projects], if it has one."""
    return next((name for name, each in settings.projects.items() if project_path(instance, each) == folder), None)


def repository_around(instance: Instance, workdir: Path) -> Path | None:
    """Return the top of the repository that a work directory belongs to.

    A repository that holds the home, or the instance with this folder in it, is not the agent's project.
    """
    workdir = workdir.resolve()
    if not (top := enclosing_repository(workdir)):
        return None
    holds_instance = workdir.is_relative_to(instance.root) and instance.root.is_relative_to(top)
    return None if top != workdir and (holds_instance or Path.home().resolve().is_relative_to(top)) else top


def checkout_of(instance: Instance, workdir: Path) -> Path:
    """Return the folder that a run in this work directory can change: its repository's top, or else itself."""
    return repository_around(instance, workdir) or workdir.resolve()


class NewRepositoryWatch:
    """The marks on folders in which a run may have made the repository.

    Its config is then the agent's, and git would run the programs that it names outside the sandbox. So Fleetlog
    makes no worktree of it, and pushes nothing from it, until the operator has named it as a project.
    """

    def __init__(self, instance: Instance) -> None:
        self._marks = instance.root / "work/_new-repositories"

    def begin(self, run: str, folders: Sequence[Path]) -> None:
        """Mark folders that are not a repository's top, for as long as a run works there."""
        if folders:
            self._marks.mkdir(parents=True, exist_ok=True)
            (self._marks / run).write_bytes(b"\0".join(map(bytes, folders)))

    def end(self, run: str) -> None:
        """Drop a run's marks, but for those on folders that are a repository now."""
        with suppress(FileNotFoundError):
            marked = (self._marks / run).read_bytes().split(b"\0")
            if kept := [folder for folder in marked if os.path.lexists(folder + b"/.git")]:
                replace_file(self._marks / run, b"\0".join(kept))
            else:
                (self._marks / run).unlink()

    def is_marked(self, repository: Path) -> bool:
        for mark in self._marks.glob("*"):
            with suppress(FileNotFoundError):
                if bytes(repository) in mark.read_bytes().split(b"\0"):
                    return True
        return False


def is_operators(instance: Instance, settings: Settings, repository: Path) -> bool:
    """Whether a repository's config is the operator's, as far as Fleetlog can know."""
    may_be_an_agents = repository.is_relative_to(instance.root / "work") or NewRepositoryWatch(instance).is_marked(
        repository
    )
    return not may_be_an_agents or project_name(instance, settings, repository) is not None
