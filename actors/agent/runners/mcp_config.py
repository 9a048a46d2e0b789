"""A run's MCP servers, in each agent CLI's own form. No form holds a secret: each names the variable that does."""

import json
from collections.abc import Sequence
from typing import Any

from fleetlog.actors.instance.mcp_servers import Server

STARTUP_S = 30
TOOL_TIMEOUT_S = 300  # a request for approval waits for a person


def for_claude(servers: Sequence[Server]) -> str:
    def entry(server: Server) -> dict[str, Any]:
        if server.url:
            return {"type": "http", "url": server.url, "headers": {h: f"${{{v}}}" for h, v in server.headers.items()}}
        env = {name: f"${{{name}}}" for name in server.variables}
        return {"command": server.command[0], "args": server.command[1:], "env": env}

    return json.dumps({"mcpServers": {server.name: entry(server) for server in servers}})


def for_codex(servers: Sequence[Server]) -> list[str]:
    """As arguments, since its config.toml is the operator's own."""

    def toml(value: object) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{toml(key)} = {toml(each)}' for key, each in value.items())}}}"
        return json.dumps(value, ensure_ascii=False)

    def entry(server: Server) -> dict[str, Any]:
        common = {
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": TOOL_TIMEOUT_S,
            "startup_timeout_sec": STARTUP_S,
        }
        if server.url:
            return {"url": server.url, "env_http_headers": server.headers, **common}
        return {"command": server.command[0], "args": server.command[1:], "env_vars": server.variables, **common}

    settings = [f"mcp_servers.{server.name}={toml(entry(server))}" for server in servers]
    # By default it goes ahead, in silence, without a server that is slow to start.
    settings.append(f"mcp_optional_startup_grace_ms={STARTUP_S * 1000}")
    return [word for setting in settings for word in ("-c", setting)]


def for_opencode(servers: Sequence[Server]) -> dict[str, Any]:
    def entry(server: Server) -> dict[str, Any]:
        if server.url:
            headers = {header: f"{{env:{name}}}" for header, name in server.headers.items()}
            return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}
        return {"type": "local", "command": server.command}

    return {server.name: entry(server) for server in servers}
