"""The `project show`, `set` and `list` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.instance.projects import project_name
from fleetlog.actors.operations.fleet import projects
from fleetlog.actors.operations.fleet.projects import ProjectRow
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.workflows.projects import project_around
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import note, one_line, print_json, say

app = typer.Typer()
commands = typer.Typer(help="How a repository's worktrees are set up and tested.", no_args_is_help=True)
app.add_typer(commands, name="project")

Folder = Annotated[Path | None, typer.Argument(metavar="[DIR]", help="The repository around you if left out.")]
_COMMAND_HELP = 'A line for a shell. "" runs nothing, and "auto" lets the files decide again.'


@commands.command()
def show(folder: Folder = None, output: Format = "text") -> None:
    """Show a project's commands, whether they are set or found from its files."""
    with as_caller() as caller:
        row = projects.project_row(caller, _project(caller, folder))
    if output == "json":
        print_json(row)
    else:
        _print(row)


@commands.command("set")
def set_(
    folder: Folder = None,
    setup: Annotated[str | None, typer.Option(metavar="COMMAND", help=_COMMAND_HELP)] = None,
    test: Annotated[str | None, typer.Option(metavar="COMMAND", help=_COMMAND_HELP)] = None,
    copy: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help='An ignored file to copy into each worktree. "" clears.')
    ] = None,
    auto_merge: Annotated[bool | None, typer.Option(help="Merge a change by itself when its tests pass.")] = None,
    auto_push: Annotated[bool | None, typer.Option(help="Push a task's own branch unasked, but for CI files.")] = None,
) -> None:
    """Name a repository as a project in fleet.toml, and change its settings."""
    given = {"setup": setup, "test": test, "auto_merge": auto_merge, "auto_push": auto_push}
    values: dict[str, object] = {
        name: None if each == "auto" else each for name, each in given.items() if each is not None
    }
    if copy:
        values["copy"] = list(filter(None, copy)) or None
    with as_caller() as caller:
        project = _project(caller, folder)
        projects.set_project(caller, project, values)
        _print(projects.project_row(caller, project))


@commands.command("list")
def list_(output: Format = "text") -> None:
    """Show the projects in fleet.toml."""
    with as_caller() as caller:
        rows = projects.list_projects(caller)
    if output == "json":
        print_json(rows)
        return
    for row in rows:
        _print(row)
    if not rows:
        note("fleet.toml names no project. Tasks need none, and `fleetlog project set` adds one.")


def _project(fleet: OpenInstance, folder: Path | None) -> Path:
    """Return the repository around a folder, or that folder itself if fleet.toml names it."""
    here = (folder or Path()).expanduser().resolve()
    return here if project_name(fleet.instance, fleet.settings, here) else Path(project_around(here))


def _print(row: ProjectRow) -> None:
    say(f"{typer.style(row.name or 'Not in fleet.toml:', bold=True)} {one_line(row.path, 300)}")
    facts = {
        "setup": row.setup or "none",
        "test": row.test or "none",
        "copy": ", ".join(row.copy) or "nothing",
        "merge": "by itself, when its tests pass" if row.auto_merge else "after review",
        "push": "a task's own branch needs no approval" if row.auto_push else "after approval",
    }
    for name, value in facts.items():
        say(f"  {typer.style(name.ljust(5), dim=True)} {one_line(value, 300)}")
