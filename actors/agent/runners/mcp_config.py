"""A run's MCP servers, in each agent CLI's own form. No form holds a secret: each names the variable that does."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

from fleetlog.actors.instance.mcp_servers import McpServerConfig, secrets_of_field
from fleetlog.events.errors import Refused

STARTUP_S = 30
TOOL_TIMEOUT_S = 300  # a request for approval waits for a person


def for_claude(servers: Sequence[McpServerConfig]) -> str:
    def entry(server: McpServerConfig) -> dict[str, Any]:
        if server.url:
            return {"type": "http", "url": server.url, "headers": {h: f"${{{v}}}" for h, v in server.headers.items()}}
        env = {name: f"${{{name}}}" for name in server.variables}
        return {"command": server.command[0], "args": server.command[1:], "env": env}

    return json.dumps({"mcpServers": {server.name: entry(server) for server in servers}})


def for_codex(servers: Sequence[McpServerConfig]) -> list[str]:
    """As arguments, since its config.toml is the operator's own."""

    def entry(server: McpServerConfig) -> dict[str, Any]:
        common = {
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": TOOL_TIMEOUT_S,
            "startup_timeout_sec": STARTUP_S,
        }
        if server.url:
            return {"url": server.url, "env_http_headers": server.headers, **common}
        return {"command": server.command[0], "args": server.command[1:], "env_vars": server.variables, **common}

    settings = [f"mcp_servers.{server.name}={_toml(entry(server))}" for server in servers]
    # By default it goes ahead, in silence, without a server that is slow to start.
    settings.append(f"mcp_optional_startup_grace_ms={STARTUP_S * 1000}")
    return [word for setting in settings for word in ("-c", setting)]


def as_options(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Codex's settings key by key, so that each table is merged with that of its own config.toml."""
    options = list[str]()
    for key, value in table.items():
        if isinstance(value, dict):
            options += as_options(value, f"{prefix}{key}.")
        elif isinstance(value, str) and not key.endswith(("env_key", "_env_var")) and secrets_of_field(key, value):
            raise Refused(
                f"{prefix}{key} in a layer's .codex/config.toml would put a secret on a command line. Remove it."
            )
        else:
            options += ["-c", f"{prefix}{key}={_toml(value)}"]
    return options


def _toml(value: object) -> str:
    """On one line, as all is that lies in an inline table."""
    (table := tomlkit.inline_table())["value"] = value
    return table.as_string().removeprefix("{value = ").removesuffix("}")


def for_opencode(servers: Sequence[McpServerConfig]) -> dict[str, Any]:
    def entry(server: McpServerConfig) -> dict[str, Any]:
        if server.url:
            headers = {header: f"{{env:{name}}}" for header, name in server.headers.items()}
            return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}
        return {"type": "local", "command": server.command}

    return {server.name: entry(server) for server in servers}
