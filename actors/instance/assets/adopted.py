"""Adopts what Claude Code and Codex already have, in place: skills, commands, agents, plugins and MCP servers."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.actors.instance.assets.layers import ConfigLayer
from fleetlog.actors.instance.assets.runner_settings import read_table
from fleetlog.actors.instance.mcp_servers import server_fault
from fleetlog.events.errors import Refused
from fleetlog.events.settings import McpServerSettings


def adopted_layers(sources: Sequence[str], environ: Mapping[str, str]) -> list[ConfigLayer]:
    """Return a layer for each adopted agent CLI, and for each of Claude Code's plugins."""
    layers = list[ConfigLayer]()
    if "codex" in sources:
        home = _home(environ, "CODEX_HOME", ".codex")
        layers.append(ConfigLayer("codex", home, {"skills": home / "skills", "commands": home / "prompts"}))
    if "claude" in sources:
        home = _home(environ, "CLAUDE_CONFIG_DIR", ".claude")
        for name, root in (*_plugins(home), ("claude", home)):
            layers.append(ConfigLayer(name, root, {kind: root / kind for kind in ("skills", "commands", "agents")}))
    return layers


def adopted_servers(
    sources: Sequence[str], environ: Mapping[str, str]
) -> Iterator[tuple[str, str, McpServerSettings | str]]:
    """Yield each adopted MCP server's source and name, with its settings or why it cannot be used."""
    for layer in adopted_layers(sources, environ):
        if layer.name == "codex":
            listed = read_table(layer.root / "config.toml").get("mcp_servers")
        elif layer.name == "claude":
            folder = layer.root if "CLAUDE_CONFIG_DIR" in environ else layer.root.parent
            listed = _large_json(folder / ".claude.json").get("mcpServers")
        else:
            found = read_table(layer.root / ".mcp.json")
            text = json.dumps(found.get("mcpServers", found))
            listed = json.loads(text.replace("${CLAUDE_PLUGIN_ROOT}", json.dumps(str(layer.root))[1:-1]))
        if not isinstance(listed, dict):
            continue
        for name, entry in listed.items():
            if isinstance(entry, dict) and entry.get("enabled", True):
                plain_name = re.sub(r"[^a-z0-9_-]", "-", name.lower())[:40]
                server = _server(entry)
                fault = None if isinstance(server, str) else server_fault(plain_name, server, is_in_settings=False)
                yield layer.name, plain_name, fault or server


def _server(entry: dict[str, Any]) -> McpServerSettings | str:
    if entry.get("type") not in (None, "stdio", "http"):
        return "has a transport that is neither stdio nor streamable HTTP."
    try:
        headers = {**entry.get("headers", {}), **entry.get("http_headers", {})}
        headers |= {name: f"${{{variable}}}" for name, variable in entry.get("env_http_headers", {}).items()}
        if variable := entry.get("bearer_token_env_var"):
            headers["Authorization"] = f"Bearer ${{{variable}}}"
        command = [entry["command"], *entry.get("args", ())] if "command" in entry else []
        fields = {"url": entry.get("url"), "headers": headers, "command": command, "env": entry.get("env", {})}
        return msgspec.convert(fields, McpServerSettings)
    except (msgspec.ValidationError, TypeError, AttributeError):
        return "has an entry of a form that Fleetlog does not know."


def _home(environ: Mapping[str, str], variable: str, default: str) -> Path:
    return Path(environ.get(variable) or Path(environ.get("HOME", "/"), default))


def _plugins(home: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and folder of each plugin that is installed for the user, and enabled."""
    enabled = read_table(home / "settings.json").get("enabledPlugins") or {}
    for name, installs in (read_table(home / "plugins/installed_plugins.json").get("plugins") or {}).items():
        for each in installs if isinstance(installs, list) else [installs]:
            if enabled.get(name) and each.get("scope", "user") == "user" and each.get("installPath"):
                yield f"plugin {name.partition('@')[0]}", Path(each["installPath"])


def _large_json(file: Path) -> dict[str, Any]:
    """Read a JSON object with no limit on its size, since Claude Code keeps its history in the same file."""
    try:
        return {**json.loads(file.read_bytes())} if file.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise Refused(f"{file} cannot be read: {error}. Correct it.") from None
