"""What Claude Code and Codex already have, read where it is: skills, commands, agents, plugins and MCP servers."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.actors.instance.assets.layers import AssetLayer
from fleetlog.actors.instance.assets.runner_settings import table_in
from fleetlog.actors.instance.mcp_servers import fault_of
from fleetlog.events.errors import Refused
from fleetlog.events.settings import McpServerSettings


def adopted_layers(sources: Sequence[str], environ: Mapping[str, str]) -> list[AssetLayer]:
    layers = list[AssetLayer]()
    if "codex" in sources:
        home = _home(environ, "CODEX_HOME", ".codex")
        layers.append(AssetLayer("codex", home, {"skills": home / "skills", "commands": home / "prompts"}))
    if "claude" in sources:
        home = _home(environ, "CLAUDE_CONFIG_DIR", ".claude")
        for name, root in (*_plugins(home), ("claude", home)):
            layers.append(AssetLayer(name, root, {kind: root / kind for kind in ("skills", "commands", "agents")}))
    return layers


def adopted_servers(
    sources: Sequence[str], environ: Mapping[str, str]
) -> Iterator[tuple[str, str, McpServerSettings | str]]:
    """Each one's source and name, with the server or why it cannot be used."""
    for layer in adopted_layers(sources, environ):
        if layer.name == "codex":
            listed = table_in(layer.root / "config.toml").get("mcp_servers")
        elif layer.name == "claude":
            beside = layer.root if "CLAUDE_CONFIG_DIR" in environ else layer.root.parent
            listed = _large_json(beside / ".claude.json").get("mcpServers")
        else:
            found = table_in(layer.root / ".mcp.json")
            spelled = json.dumps(found.get("mcpServers", found))
            listed = json.loads(spelled.replace("${CLAUDE_PLUGIN_ROOT}", json.dumps(str(layer.root))[1:-1]))
        for name, entry in listed.items() if isinstance(listed, dict) else ():
            if isinstance(entry, dict) and entry.get("enabled", True):
                plain, server = re.sub(r"[^a-z0-9_-]", "-", name.lower())[:40], _server(entry)
                yield (
                    layer.name,
                    plain,
                    (not isinstance(server, str) and fault_of(plain, server, is_in_settings=False)) or server,
                )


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


def _home(environ: Mapping[str, str], variable: str, usual: str) -> Path:
    return Path(environ.get(variable) or Path(environ.get("HOME", "/"), usual))


def _plugins(home: Path) -> Iterator[tuple[str, Path]]:
    """Those that are installed for the user, and turned on."""
    enabled = table_in(home / "settings.json").get("enabledPlugins") or {}
    for name, installs in (table_in(home / "plugins/installed_plugins.json").get("plugins") or {}).items():
        for each in installs if isinstance(installs, list) else [installs]:
            if enabled.get(name) and each.get("scope", "user") == "user" and each.get("installPath"):
                yield f"plugin {name.partition('@')[0]}", Path(each["installPath"])


def _large_json(file: Path) -> dict[str, Any]:
    """Claude Code keeps its history in this one too, so it can be past the limit of a definition."""
    try:
        return {**json.loads(file.read_bytes())} if file.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise Refused(f"{file} cannot be read: {error}. Correct it.") from None
