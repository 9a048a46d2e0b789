"""The `doctor` command."""

from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.operations.fleet.checkups import record_checkup
from fleetlog.actors.operations.workflows.health import project_health
from fleetlog.actors.operations.workflows.projects import project_around
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import unchecked_caller
from fleetlog.cli.output import fail, one_line, print_json, print_table

app = typer.Typer()
_MARKS = {True: typer.style("ok", fg="green"), False: typer.style("fault", fg="red")}


@app.command()
def doctor(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Of --project. The current one if left out.")
    ] = None,
    project: Annotated[
        bool, typer.Option("--project", help="Check a repository's tasks, merges, tests and drift.")
    ] = False,
    report: Annotated[
        bool, typer.Option("--report", help="Raise an alert for any fault, as the fleet does daily.")
    ] = False,
    output: Format = "text",
) -> None:
    """Check the settings, runners, sandboxes, disk, log and connectors. Exits with 1 on any fault."""
    if (folder and not project) or (report and project):
        raise typer.BadParameter("A folder goes with --project, and --report does not.")
    with unchecked_caller() as caller:
        if project:
            from fleetlog.actors.agent.environment.trial import run_tests

            checks = project_health(caller, project_around(folder or Path()), run_tests).checks
        else:
            from fleetlog.actors.doctor.checks import run_checks

            checks = list(run_checks(caller.in_folder(Path.cwd())))
        faults = [each for each in checks if not each.ok]
        if output == "json":
            print_json({"healthy": not faults, "checks": checks})
        else:
            rows = ([each.check, _MARKS[each.ok], one_line(each.detail, 2000)] for each in checks)
            print_table(("check", "result", "detail"), rows)
        if not project:
            record_checkup(caller, [f"{each.check}: {each.detail}" for each in faults], is_scheduled=report)
    if faults:
        fail(f"Not healthy: {', '.join(each.check for each in faults)}.")
