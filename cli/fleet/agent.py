"""The `agent create`, `list` and `remove` commands."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.instance.identity import agent_variable
from fleetlog.actors.operations.fleet.agents import create_agent, remove_agent
from fleetlog.actors.operations.fleet.creation import usable_backend
from fleetlog.actors.operations.fleet.readiness import missing_backend
from fleetlog.actors.operations.fleet.settings import get_setting
from fleetlog.actors.operations.scheduling import vault_upkeep
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.cli.access import identity, tokens
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller, report_new_agent
from fleetlog.cli.fleet import agent_mcp
from fleetlog.cli.output import note, one_line, one_of, print_json, print_table, say, warn
from fleetlog.events.errors import Refused
from fleetlog.events.runners import RUNNER_TRAITS

app = typer.Typer()
agent = typer.Typer(help="Add, list and remove agents.")
app.add_typer(agent, name="agent")
agent.add_typer(identity.commands)
agent.add_typer(tokens.commands)
agent.add_typer(agent_mcp.commands, name="mcp")


@agent.callback(invoke_without_command=True)
def listed_by_default(ctx: typer.Context) -> None:
    if not ctx.invoked_subcommand:
        list_agents()


@agent.command()
def create(
    name: str,
    runner: Annotated[str | None, typer.Option(help=f"{one_of(RUNNER_TRAITS)}.")] = None,
    model: Annotated[str | None, typer.Option(help="A model, or a slot such as small.")] = None,
    command: Annotated[str | None, typer.Option(metavar="ARGV", help="The program of a command or acp agent.")] = None,
    workdir: Annotated[Path | None, typer.Option(help="work/NAME in the instance if left out.")] = None,
    thread_id: Annotated[int | None, typer.Option(help="Its Telegram topic.")] = None,
    sandbox: Annotated[str | None, typer.Option(help="none, bwrap or container. bwrap if left out.")] = None,
) -> None:
    """Add an agent. A running fleet starts it at once."""
    if workdir and not workdir.expanduser().is_dir():
        raise Refused(f"The work directory {workdir} is not a folder. Create it first.")
    settings = {
        "command": _with_absolute_paths(command) if command else None,
        "workdir": str(workdir.expanduser().resolve()) if workdir else None,
        "thread_id": thread_id,
        "sandbox": sandbox,
    }
    with as_caller() as caller:
        runner = runner or ("command" if command else None)
        if not runner and (usable := usable_backend(caller)):
            runner = usable.runner
            model = model or usable.model
        name = create_agent(caller, name, {"runner": (runner or "claude").lower(), "model": model, **settings})
        say(f"Added {name}. Its persona is {caller.instance.agent_vault(name) / 'soul.md'}.")
        if missing := missing_backend(caller, name):
            warn(missing)
        report_new_agent(caller, name)
    note(_onboarding(name, has_topic=thread_id is not None))


def _onboarding(name: str, *, has_topic: bool) -> str:
    app = f"{agent_variable(name, 'GITHUB_APP_ID')} and {agent_variable(name, 'GITHUB_APP_KEY_FILE')}"
    steps = [] if has_topic else ["Telegram: `fleetlog init` creates its topic."]
    steps += [
        f"GitHub: create and install an App for it, and put {app} in .env.",
        f"Then: fleetlog agent identity {name} --github-app SLUG --check",
        f"Linear: fleetlog linear setup --agent {name}",
    ]
    return "\n  ".join(["It can chat and take tasks now. What remains is optional:", *steps])


def _with_absolute_paths(command: str) -> list[str] | str:
    """Split a command, and make its ./ and ../ paths absolute, since it will run in the agent's work directory."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command  # the settings say what is wrong with it
    return [os.path.abspath(w) if w.startswith(("./", "../")) and os.path.exists(w) else w for w in words]  # noqa: PTH100, PTH110


@agent.command("list")
def list_agents(output: Format = "text") -> None:
    """Show the agents and what they run on."""
    with as_caller() as caller:
        agents = caller.settings.agents
        as_data = get_setting(caller, "agents")
        workdirs = {
            name: str(caller.instance.workdir(name, agent_settings.workdir)) for name, agent_settings in agents.items()
        }
    if output == "json":
        print_json(
            [{"name": name, **agent_settings, "workdir": workdirs[name]} for name, agent_settings in as_data.items()]
        )
    elif not agents:
        note("There is no agent yet. Add one with `fleetlog agent create NAME`.")
    else:
        rows = (
            (
                name,
                " → ".join(backend.runner for backend in agent_settings.chain),
                agent_settings.model or shlex.join(agent_settings.command),
                workdirs[name],
            )
            for name, agent_settings in agents.items()
        )
        print_table(("agent", "runner", "model or command", "work directory"), ([*map(one_line, row)] for row in rows))


@agent.command()
def remove(
    name: str,
    keep_files: Annotated[bool, typer.Option("--keep-files", help="Leave its vault folder in place.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
) -> None:
    """Remove an agent, and end its runs. Its history stays in the log."""
    with as_caller() as caller:
        moved = remove_agent(caller, name, keep_files=keep_files)
        if left := [row.id for row in list_tasks(caller, keep=lambda task: task.spec.list == name.lower())]:
            warn(f"Nobody works its tasks now: {', '.join(left)}. `fleetlog task update ID --agent A` moves one.")
    notes = f" Its notes are now in {moved}." if moved else ""
    say(f"Removed {name.lower()}.{notes}")


@agent.command()
def sync_system_state() -> None:
    """Write the team's read-only note on how the fleet is set up."""
    with as_caller() as caller:
        say(f"Wrote {caller.instance.vault / vault_upkeep.sync_system_state(caller)}.")
