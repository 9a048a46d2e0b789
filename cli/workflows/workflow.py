"""The `workflow` commands."""

import typer

from fleetlog.actors.instance.assets.catalogue import read_catalogue
from fleetlog.actors.operations.runs.assets import layers_at, purpose_of
from fleetlog.actors.operations.workflows.progress import all_workflows, workflow_row
from fleetlog.actors.operations.workflows.subagents import stop_workflow
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import note, one_line, print_json, print_table, say, warn
from fleetlog.cli.workflows.options import HERE, Repository
from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.times import format_local

app = typer.Typer()
commands = typer.Typer(
    help="Plans, farms, subagents, and the workflows that slash commands call.", no_args_is_help=True
)
app.add_typer(commands, name="workflow")


@commands.command("list")
def list_(output: Format = "text") -> None:
    """Those that have begun. `fleetlog plan ID` draws one."""
    with as_caller() as caller:
        rows = [workflow_row(caller, each, with_tasks=False) for each in all_workflows(caller)]
        zone = caller.zone
    if output == "json":
        print_json(rows)
        return
    cells = (
        [
            row.id,
            row.kind,
            row.status,
            f"{row.done}/{row.total}",
            format_local(row.begun, zone),
            "-" if row.cost_usd is None else row.cost,
            one_line(row.title, 60),
        ]
        for row in rows
    )
    print_table(("id", "kind", "status", "done", "begun", "cost", "title"), cells)


@commands.command()
def files(project: Repository = HERE, output: Format = "text") -> None:
    """Those that can be called here. Exits with 1 if a file has an error."""
    with as_caller() as caller:
        assets = read_catalogue(layers_at(caller, project.resolve()))
    found = [each for name, each in assets.workflows.items() if assets.workflow(name)]
    has_errors = False
    for each in found:
        try:
            each.read()
        except Refused as refusal:
            warn(str(refusal))
            has_errors = True
    rows = [
        {"name": each.name, "layer": each.layer, "description": purpose_of(each), "file": str(each.file)}
        for each in found
    ]
    if output == "json":
        print_json(rows)
    else:
        cells = ([one_line(cell, 300) for cell in row.values()] for row in rows)
        print_table(("name", "layer", "description", "file"), cells)
    raise typer.Exit(has_errors)


@commands.command()
def stop(workflow: str) -> None:
    """End its runs, and take its open tasks off the board. What was merged stays."""
    with as_caller(despite_broken_settings=True) as caller:
        if stop_workflow(caller, workflow):
            say("Stopped.")
        else:
            note("That has ended already.")
