"""The `sidecars list`, `approve`, `revoke` and `stop` commands, and `broker`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.agent.sidecars import consent
from fleetlog.actors.agent.sidecars.pool import sidecar_pool_of
from fleetlog.actors.instance.assets.layers import WORKSPACE
from fleetlog.actors.instance.assets.sidecars import SidecarDefinitionFile, read_sidecars
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.assets import layers_at
from fleetlog.cli.arguments import Format, Project, Yes
from fleetlog.cli.context import as_caller, instance
from fleetlog.cli.output import escape_controls, note, one_line, print_json, print_table, say
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.runs.sidecars import SidecarState

app = typer.Typer()
commands = typer.Typer(help="Programs that run beside the agents.", no_args_is_help=True)
app.add_typer(commands, name="sidecars")


@commands.command("list")
def list_(project: Project = Path(), output: Format = "text") -> None:
    """Show those that count in a folder, and every error in their definitions."""
    with as_caller() as caller:
        found, problems = read_sidecars(layers_at(caller, project.resolve()))
        state = fold(caller.log, SidecarState())
    running = {state.open[each].name for each in state.ready}

    def state_of(sidecar: SidecarDefinitionFile) -> str:
        if consent.needs_approval(state, sidecar):
            return "not approved"
        return "running" if sidecar.name in running else "idle"

    rows = [
        {
            "name": each.name,
            "origin": each.layer.name,
            "kind": str(each.definition.interface.kind),
            "lifecycle": str(each.definition.lifecycle),
            "state": state_of(each),
            "file": str(each.file),
        }
        for each in found
    ]
    if output == "json":
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), ([one_line(cell, 200) for cell in row.values()] for row in rows))
    elif not problems:
        note("There is none. A sidecar is .swarmforge/tongs/NAME.yaml, in your home, the instance or a project.")
    if problems:
        raise Refused(" ".join(problems))


@commands.command()
def approve(
    name: str,
    project: Project = Path(),
    yes: Yes = False,
) -> None:
    """Trust a project's sidecar, for as long as its definition stays as it is."""
    with as_caller() as caller:
        ask_consent(caller, _of_project(caller, name, project), yes=yes)
    say("Approved.")


def ask_consent(caller: Caller, sidecar: SidecarDefinitionFile, *, yes: bool = False) -> None:
    """Show what a sidecar would be granted, and record the operator's approval, or refuse without it."""
    note(escape_controls(consent.describe_grants(sidecar)))
    if not (yes or (sys.stdin.isatty() and typer.confirm("Let it run?", default=False, err=True))):
        raise Refused(
            f"{sidecar.name} is not approved. Answer yes on a terminal, or run `sidecars approve` with --yes."
        )
    consent.record_consent(caller, sidecar, approves=True)


@commands.command()
def revoke(name: str, project: Project = Path()) -> None:
    """Take an approval back."""
    with as_caller() as caller:
        sidecar = _of_project(caller, name, project)
        consent.record_consent(caller, sidecar, approves=False)
        sidecar_pool_of(caller).sweep(lambda each: each.digest == sidecar.digest, "Its approval was taken back.")
    say("It is no longer approved.")


@commands.command()
def stop(name: Annotated[str | None, typer.Argument(help="All shared ones if left out.")] = None) -> None:
    """End a shared sidecar, as after a secret has changed. Its next use starts it anew."""
    with as_caller(despite_broken_settings=True) as caller:
        caller.must_be_operator("stop a sidecar")
        ended = sidecar_pool_of(caller).sweep(
            lambda each: not each.owner and each.name == (name or each.name).lower(), "Stopped on request."
        )
    say(f"Stopped {', '.join(ended)}." if ended else "No such sidecar is running.")


def _of_project(fleet: OpenInstance, name: str, project: Path) -> SidecarDefinitionFile:
    found, problems = read_sidecars(layers_at(fleet, project.resolve()))
    in_project = {each.name: each for each in found if each.layer.name == WORKSPACE}
    if name.lower() not in in_project:
        hint = (
            did_you_mean(name, in_project)
            or " Only a project's own need approval. `fleetlog sidecars list` shows them."
        )
        raise Refused(" ".join(problems) or f"This project has no sidecar {name!r}.{hint}")
    return in_project[name.lower()]


@app.command()
def broker(
    config: Path,
    check: Annotated[bool, typer.Option("--check", help="Only check the file, and list its commands.")] = False,
) -> None:
    """Serve an allow-list of commands over MCP. It is started as a sidecar."""
    from fleetlog.actors.agent.broker.server import serve
    from fleetlog.actors.agent.broker.verbs import read_verbs
    from fleetlog.actors.agent.broker.workers import BrokerCommandRunner
    from fleetlog.actors.agent.sidecars.launching import TOKEN
    from fleetlog.actors.instance.container_options import WORKSPACE_PATH, engine_of
    from fleetlog.actors.instance.settings_file import read_settings

    verbs = read_verbs(config)
    port, token, workspace = map(os.environ.get, ("PORT", TOKEN, WORKSPACE_PATH))
    if check:
        say(escape_controls("\n".join(verbs)))
    elif port and token and workspace:
        found = instance()
        engine = engine_of(read_settings(found.settings_file))
        serve(verbs, BrokerCommandRunner(found, engine, Path(workspace)), int(port), token)
    else:
        raise Refused("The broker runs as the `process` of an mcp sidecar whose lifecycle is session. Define one.")
