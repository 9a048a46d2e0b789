"""The `plan` command."""

from functools import partial
from typing import Annotated

import typer

from fleetlog.actors.operations.workflows import planning
from fleetlog.actors.operations.workflows.progress import latest_plan, workflow_named, workflow_row
from fleetlog.actors.operations.workflows.projects import project_around, set_checks
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller, ensure_instance
from fleetlog.cli.output import note, print_json
from fleetlog.cli.workflows.graph import draw
from fleetlog.cli.workflows.options import HERE, Lint, Repository, SpecFile, Test
from fleetlog.cli.workflows.sharing import shared_fleet

app = typer.Typer()


@app.command()
def plan(
    workflow: Annotated[str | None, typer.Argument(help="Such as W-3, to draw that one.")] = None,
    generate: Annotated[bool, typer.Option("--generate", "-g", help="Make tasks of the spec.")] = False,
    spec: SpecFile = None,
    agent: Annotated[str | None, typer.Option(help="Who makes the plan. Without one, rules do.")] = None,
    test: Test = None,
    lint: Lint = None,
    project: Repository = HERE,
    output: Format = "text",
) -> None:
    """Draw the project's plan and its progress, or make it from the spec."""
    if (spec or agent) and not generate:
        raise typer.BadParameter("--spec and --agent go with --generate.")
    if workflow and (generate or test is not None or lint is not None):
        raise typer.BadParameter("A workflow's id goes with no other option but --format.")
    folder = "" if workflow else project_around(project)
    if generate:
        ensure_instance()
    with as_caller() as caller:
        if generate:
            changes = planning.generate(caller, folder, spec, agent, partial(shared_fleet, caller, "this plan"))
            note(_describe(changes))
        set_checks(caller, folder, test, lint)
        row = workflow_row(caller, workflow_named(caller, workflow) if workflow else latest_plan(caller, folder))
    if output == "json":
        print_json(row)
        return
    draw(row)
    if generate and row.done < row.total:
        note("\nNothing starts until `fleetlog run`.")


def _describe(changes: planning.PlanTaskChanges) -> str:
    kinds = {"Added": changes.added, "Changed": changes.changed, "Removed": changes.removed}
    sentences = (
        f"{verb} {', '.join(names) if len(names) < 9 else f'{len(names)} tasks'}."
        for verb, names in kinds.items()
        if names
    )
    return " ".join(sentences) or "The spec calls for no change."
