"""`migrate claude` and `migrate forge`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.instance.assets.adopted import adopted_layers, adopted_servers
from fleetlog.actors.instance.assets.catalogue import catalogue
from fleetlog.actors.operations.settings import set_setting
from fleetlog.actors.operations.workflows.forge import import_forge
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import counted, note, one_line, print_table, say, warn
from fleetlog.events.errors import Refused

app = typer.Typer()
commands = typer.Typer(help="Bring in what another tool has.", no_args_is_help=True)
app.add_typer(commands, name="migrate")

_SOURCES = ("claude", "codex")


@commands.command()
def claude(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what there is.")] = False) -> None:
    """Give every agent your Claude Code and Codex skills, commands, subagents, plugins and MCP servers."""
    found, servers = catalogue(adopted_layers(_SOURCES, os.environ)), list(adopted_servers(_SOURCES, os.environ))
    kinds = (("skill", found.skills), ("command", found.commands), ("subagent", found.subagents))
    rows = [(kind, each.name, each.layer) for kind, assets in kinds for each in assets.values()]
    rows += [("MCP server", name, source) for source, name, server in servers if not isinstance(server, str)]
    for problem in (
        *found.problems,
        *(f"The MCP server {name} {why}" for _, name, why in servers if isinstance(why, str)),
    ):
        warn(f"Left out: {problem}")
    if not rows:
        raise Refused(
            "Neither ~/.claude nor ~/.codex has anything to bring in. Check CLAUDE_CONFIG_DIR and CODEX_HOME."
        )
    print_table(("kind", "name", "from"), ([*map(one_line, row)] for row in rows))
    if not dry_run:
        with as_caller() as caller:
            set_setting(caller, "assets.adopt", ", ".join(_SOURCES))
        note(
            "Nothing is copied, so what you add there later counts too. `fleetlog config unset assets.adopt` ends that."
        )


@commands.command()
def forge(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project, or its .forge folder.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what there is.")] = False,
) -> None:
    """Add forge-orchestrator's tasks to the project's plan, and its knowledge to memory."""
    with as_caller() as caller:
        found = import_forge(caller, folder, dry_run=dry_run)
    for problem in found.problems:
        warn(f"Left out: {problem}")
    if found.tasks:
        print_table(("in forge", "here"), ([one_line(old), new] for old, new in found.tasks.items()))
    say(
        f"{'Would add' if dry_run else 'Added'} {counted(len(found.tasks), 'task')} and {counted(found.facts, 'fact')}."
    )
    if found.tasks and not dry_run:
        note("Nothing starts until `fleetlog run`.")
