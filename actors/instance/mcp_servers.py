"""An agent's other MCP servers. Their secrets travel in the run's environment, and a CLI's config only names them."""

from collections.abc import Callable

from msgspec import Struct, field

from fleetlog.actors.instance.identity import variable
from fleetlog.events.settings import LinearSettings, McpServer, Settings

# The full server would let an agent set Done.
_LINEAR = "https://mcp.linear.app/mcp/readonly"


class Server(Struct, frozen=True):
    name: str
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)  # each header, and the variable that holds its value
    command: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # what the command is to inherit


def declared(settings: Settings, agent: str, secret: Callable[[str], str | None]) -> dict[str, McpServer]:
    """With Linear's, for an agent that has a key there."""
    own, linear = settings.agents[agent], settings.linear
    url = linear.mcp_url or (_LINEAR if linear.api_url == LinearSettings().api_url else None)
    name = own.linear.auth_env_var or variable(agent, "LINEAR_AUTH")
    if not (url and own.linear.enabled and (key := secret(name))):
        return own.mcp
    scheme = "" if key.startswith("Bearer ") else "Bearer "
    return {"linear": McpServer(url=url, headers={"Authorization": f"{scheme}${{{name}}}"}), **own.mcp}


def for_run(servers: dict[str, McpServer], expand: Callable[[str], str]) -> tuple[list[Server], dict[str, str]]:
    """The servers, and the variables that they need."""
    found, env = list[Server](), dict[str, str]()
    for name, server in servers.items():
        headers = {header: f"FLEETLOG_MCP_{len(found)}_{number}" for number, header in enumerate(server.headers)}
        env |= {headers[header]: expand(value) for header, value in server.headers.items()}
        aliases = {key: f"FLEETLOG_MCP_{len(found)}_{key}" for key in server.env}
        env |= {aliases[key]: expand(value) for key, value in server.env.items()}
        # Not every CLI can rename a variable, and two servers, or the agent, may use one name for different things.
        script = "".join(f'export {key}="${alias}"; ' for key, alias in aliases.items()) + 'exec "$@"'
        command = ("/bin/sh", "-c", script, name, *server.command) if server.command and aliases else server.command
        found.append(Server(name, server.url, headers, command, tuple(aliases.values())))
    return found, env
