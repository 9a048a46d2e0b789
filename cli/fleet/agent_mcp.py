"""The `agent mcp list`, `add` and `remove` commands."""

import shlex
from typing import Annotated

import typer
from msgspec.structs import asdict

from fleetlog.actors.instance.mcp_servers import declared_servers
from fleetlog.actors.operations.fleet.agents import set_keys
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import one_line, print_json, print_table, say
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.settings import OWN_SERVER, McpServerSettings

commands = typer.Typer(help="An agent's MCP servers. It always has the fleet's own.", no_args_is_help=True)


@commands.command("list")
def list_(
    agent: Annotated[str | None, typer.Argument(help="All if left out.")] = None, output: Format = "text"
) -> None:
    """Show the servers that each agent's runs get."""
    with as_caller() as caller:
        found = [
            (name, server, entry)
            for name in ([caller.known_agent(agent)] if agent else caller.settings.agents)
            for server, entry in {
                OWN_SERVER: McpServerSettings(),
                **declared_servers(caller.settings, name, caller.recorder.secret),
            }.items()
        ]
    if output == "json":
        print_json([{"agent": name, "name": server, **asdict(entry)} for name, server, entry in found])
    else:
        rows = (
            (name, server, one_line(entry.url or shlex.join(entry.command) or "the gateway"))
            for name, server, entry in found
        )
        print_table(("agent", "server", "where"), rows)


@commands.command()
def add(
    agent: str,
    name: str,
    url: Annotated[str | None, typer.Option(help="Of a server over HTTP.")] = None,
    headers: Annotated[list[str] | None, typer.Option("--header", help="'Authorization: Bearer ${VAR}'")] = None,
    command: Annotated[str | None, typer.Option(metavar="ARGV", help="Of a server over stdio.")] = None,
    env: Annotated[list[str] | None, typer.Option(help="'NAME=${VAR}'")] = None,
) -> None:
    """Declare a server. A ${VAR} is filled in from .env for each run, and never on disk."""
    server = {"url": url, "headers": _pairs(headers, ":"), "command": command, "env": _pairs(env, "=")}
    with as_caller() as caller:
        agent = caller.known_agent(agent)
        if name.lower() in (OWN_SERVER, "agentforge") and not (url or command):
            say(f"{agent} has the fleet's own server in every run.")
            return
        set_keys(caller, agent, {("mcp", name.lower()): {key: value for key, value in server.items() if value}})
    say(f"{agent} has {name.lower()} from its next run.")


def _pairs(typed: list[str] | None, separator: str) -> dict[str, str]:
    if any(separator not in each for each in typed or ()):
        raise Refused(f"A name and its value have `{separator}` between them. Put each pair in single quotes.")
    return {name.strip(): value.strip() for name, _, value in (each.partition(separator) for each in typed or ())}


@commands.command()
def remove(agent: str, name: str) -> None:
    """Take a server away."""
    with as_caller() as caller:
        agent = caller.known_agent(agent)
        servers = caller.settings.agents[agent].mcp
        if name.lower() not in servers:
            hint = did_you_mean(name, servers) or f" `fleetlog agent mcp list {agent}` shows them."
            raise Refused(f"{agent} has no declared server {name!r}.{hint}")
        set_keys(caller, agent, {("mcp", name.lower()): None})
