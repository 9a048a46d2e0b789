"""The `drift` command."""

from typing import Annotated

import typer
from msgspec.structs import replace

from fleetlog.actors.operations.workflows.drift import coverage, judge
from fleetlog.actors.operations.workflows.projects import project_around
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import one_line, print_json, print_table, say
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
        if agent:
            agent = caller.known_agent(agent)
            with shared_fleet(caller, "this judgement"):
                found = replace(found, judgement=judge(caller, folder, agent, spec))
    if output == "json":
        print_json(found)
        return
    if unbuilt := [each for each in found.items if each.state != "built"]:
        rows = (
            [each.state, " ".join(each.tasks), one_line(each.title, 70), one_line(", ".join(each.missing))]
            for each in unbuilt
        )
        print_table(("state", "task", "item", "missing"), rows)
    name = one_line(found.spec)
    if found.coverage is None:
        say(f"{name} has no list items to count.")
    else:
        say(f"{int(found.coverage * 100)}% of {name} is built.")
    if found.judgement:
        say(f"{agent} judges that the code is {found.judgement.score:.0%} as the spec says.")
        for finding in found.judgement.findings:
            say(f"- {one_line(finding, 500)}")
