"""An agent's other MCP servers. Their secrets travel in the run's environment, and a CLI's config only names them."""

from collections.abc import Callable
from itertools import pairwise
from urllib.parse import parse_qsl

from msgspec import Struct, field

from fleetlog.actors.instance.identity import linear_key_name
from fleetlog.actors.instance.secrets import VARIABLE
from fleetlog.events.secret_variables import evident_secrets_in
from fleetlog.events.settings import OWN_SERVER, LinearSettings, McpServerSettings, Settings

# The full server would let an agent set Done.
_LINEAR = "https://mcp.linear.app/mcp/readonly"
TOKEN_HEADER = "X-Fleetlog-Token"  # by which a sidecar knows its run


class McpServerConfig(Struct, frozen=True):
    """An MCP server as a runner is given it, with the names of variables in place of its secrets."""

    name: str
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)  # each header, and the variable that holds its value
    command: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # what the command is to inherit
    enabled_tools: tuple[str, ...] | None = None  # None for all
    disabled_tools: tuple[str, ...] = ()

    def offers(self, tool: str) -> bool:
        return tool not in self.disabled_tools and (self.enabled_tools is None or tool in self.enabled_tools)


def declared_servers(
    settings: Settings, agent: str, secret: Callable[[str], str | None]
) -> dict[str, McpServerSettings]:
    """Return an agent's MCP servers from the settings, with Linear's if the agent has a key of its own there."""
    agent_settings = settings.agents[agent]
    linear = settings.linear
    # A run holds the key of its MCP server, and with a person's key it could answer its own questions.
    has_default = linear.api_url == LinearSettings().api_url and not agent_settings.linear.label
    url = linear.mcp_url or (_LINEAR if has_default else None)
    name = linear_key_name(settings, agent)
    if not (url and agent_settings.linear.enabled and (key := secret(name))):
        return agent_settings.mcp
    scheme = "" if key.startswith("Bearer ") else "Bearer "
    return {
        "linear": McpServerSettings(url=url, headers={"Authorization": f"{scheme}${{{name}}}"}),
        **agent_settings.mcp,
    }


def servers_for_run(
    servers: dict[str, McpServerSettings], expand: Callable[[str], str]
) -> tuple[list[McpServerConfig], dict[str, str]]:
    """Return the servers as a runner is given them, and the variables that they need."""
    found = list[McpServerConfig]()
    env = dict[str, str]()
    for name, server in servers.items():
        headers = {header: f"FLEETLOG_MCP_{len(found)}_{number}" for number, header in enumerate(server.headers)}
        env |= {headers[header]: expand(value) for header, value in server.headers.items()}
        aliases = {key: f"FLEETLOG_MCP_{len(found)}_{key}" for key in server.env}
        env |= {aliases[key]: expand(value) for key, value in server.env.items()}
        # Not every CLI can rename a variable, and two servers, or the agent, may use one name for different things.
        script = "".join(f'export {key}="${alias}"; ' for key, alias in aliases.items()) + 'exec "$@"'
        command = ("/bin/sh", "-c", script, name, *server.command) if server.command and aliases else server.command
        variables = tuple(aliases.values())
        found.append(
            McpServerConfig(name, server.url, headers, command, variables, server.enabled_tools, server.disabled_tools)
        )
    return found, env


def unenforced_tool_list(name: str, server: McpServerConfig | McpServerSettings, runner: str) -> str | None:
    """Say why a runner that cannot limit a server's tools does not get this server, if it has such a limit."""
    if server.enabled_tools is None and not server.disabled_tools:
        return None
    return f"The MCP server {name} has `enabled_tools` or `disabled_tools`, which {runner} cannot enforce."


def server_fault(name: str, server: McpServerSettings, *, is_in_settings: bool = True) -> str | None:
    """Return why a server cannot be used, if it cannot.

    The settings are logged, so there no field may hold a secret.
    """
    if name == OWN_SERVER or bool(server.url) == bool(server.command):
        return f'needs either a url or a command, and a name other than "{OWN_SERVER}".'
    if "${" in " ".join((server.url or "", *server.command)):
        return "has a ${VAR} that would reach a command line. Put it in a header or its env."
    if wrong := next((each for each in server.env if not VARIABLE.fullmatch(each)), None):
        return f"has {wrong[:40]!r} in its env. A variable's name has letters, digits and _."
    words = [part for word in server.command for part in word.split("=", 1)]
    options = [(flag, value) for flag, value in pairwise(words) if flag.startswith("--") and value[:1] != "-"]
    fields = [*server.headers.items(), *server.env.items()] if is_in_settings else []
    fields += [("url", server.url or ""), *parse_qsl((server.url or "").partition("?")[2])]
    for label, value in (*fields, *(option for option in options if len(option[1]) > 15)):
        if evident_secrets_in(label, value):
            return f"has a secret in {label[:40]}. Put that in .env, and write ${{VAR}} in a header or in its env."
    return None
