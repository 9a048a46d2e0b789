"""`drift` and `doctor --project`."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from fleetlog.actors.operations.workflows.drift import coverage, judge
from fleetlog.actors.operations.workflows.health import project_health
from fleetlog.actors.operations.workflows.projects import project_around
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import fail, one_line, print_json, print_table, say
from fleetlog.cli.workflows.options import HERE, Repository, SpecFile
from fleetlog.cli.workflows.sharing import shared_fleet

app = typer.Typer()


@app.command()
def drift(
    agent: Annotated[str | None, typer.Option(help="Who judges the code too. Without one, no model is asked.")] = None,
    spec: SpecFile = None,
    project: Repository = HERE,
    output: Format = "text",
) -> None:
    """Compare the finished work with the spec."""
    folder = project_around(project)
    with as_caller() as caller:
        found = coverage(caller, folder, spec)
        if agent := agent and caller.known_agent(agent):
            with shared_fleet(caller, "this judgement"):
                found = replace(found, judgement=judge(caller, folder, agent, spec))
    if output == "json":
        print_json(found)
        return
    if off := [each for each in found.items if each.state != "built"]:
        rows = (
            [each.state, " ".join(each.tasks), one_line(each.title, 70), one_line(", ".join(each.missing))]
            for each in off
        )
        print_table(("state", "task", "item", "missing"), rows)
    name = one_line(found.spec)
    say(
        f"{name} has no list items to count."
        if found.coverage is None
        else f"{int(found.coverage * 100)}% of {name} is built."
    )
    if found.judgement:
        say(f"{agent} judges that the code is {found.judgement.score:.0%} as the spec says.")
        for finding in found.judgement.findings:
            say(f"- {one_line(finding, 500)}")


@app.command()
def doctor(
    project: Annotated[bool, typer.Option("--project", help="Check a repository's tasks, merges, tests and drift.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", show_default="the current one")] = HERE,
    output: Format = "text",
) -> None:
    """Give one verdict. Exits with 1 on any fault, and on anything that cannot be checked."""
    from fleetlog.actors.agent.trial import run_tests

    with as_caller() as caller:
        health = project_health(caller, project_around(folder), run_tests)
    if output == "json":
        print_json(health)
    else:
        marks = {True: typer.style("ok", fg="green"), False: typer.style("fault", fg="red")}
        print_table(
            ("check", "result", "detail"), ([e.check, marks[e.ok], one_line(e.detail, 600)] for e in health.checks)
        )
    if not health.healthy:
        fail(f"The project is not healthy: {', '.join(each.check for each in health.checks if not each.ok)}.")
