"""A run's MCP servers, in each agent CLI's own form. No form holds a secret: each names the variable that does."""

import json
from collections.abc import Sequence
from typing import Any

from fleetlog.actors.instance.mcp_servers import Server

_TOOL_TIMEOUT_S = 300  # a request for approval waits for a person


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
        common = {"default_tools_approval_mode": "approve", "tool_timeout_sec": _TOOL_TIMEOUT_S}
        if server.url:
            return {"url": server.url, "env_http_headers": server.headers, **common}
        return {"command": server.command[0], "args": server.command[1:], "env_vars": server.variables, **common}

    return [word for server in servers for word in ("-c", f"mcp_servers.{server.name}={toml(entry(server))}")]


def for_opencode(servers: Sequence[Server]) -> dict[str, Any]:
    def entry(server: Server) -> dict[str, Any]:
        if server.url:
            headers = {header: f"{{env:{name}}}" for header, name in server.headers.items()}
            return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}
        return {"type": "local", "command": server.command}

    return {server.name: entry(server) for server in servers}
