"""What a sandbox's home shows of Claude Code's own files."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fleetlog.actors.agent.runners.claude.login import API_KEY_VARIABLES
from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from fleetlog.actors.host.sandbox.home.tools import InstalledToolFinder
from fleetlog.actors.host.sandbox.home.view import HomeAllowList
from fleetlog.events.errors import Refused
from fleetlog.events.settings import OWN_SERVER

# Commands in Claude Code's settings that fetch a key, and so would move a run to paid use.
_KEY_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper")


def without_key_helpers(view: HomeAllowList, file: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Return Claude Code's settings without the commands that fetch a key."""
    _must_not_lose_a_gateways_key(file, settings, view.layout.env)
    view.withhold(file, [name for name in _KEY_HELPERS if name in settings], "ANTHROPIC_API_KEY")
    return {name: value for name, value in settings.items() if name not in _KEY_HELPERS}


def _must_not_lose_a_gateways_key(file: Path, settings: dict[str, Any], granted: Mapping[str, str]) -> None:
    """Refuse a model gateway without its key. Claude Code would send it the operator's subscription token."""
    file_env = settings.get("env", {})
    keys = [name for name in API_KEY_VARIABLES if file_env.get(name)]
    if "apiKeyHelper" in settings:
        keys.append("ANTHROPIC_API_KEY")
    is_granted = any(map(granted.get, (*API_KEY_VARIABLES, "CLAUDE_CODE_OAUTH_TOKEN")))
    if keys and not is_granted and (file_env.get("ANTHROPIC_BASE_URL") or granted.get("ANTHROPIC_BASE_URL")):
        raise Refused(
            f"{file} has the key of a model gateway, and a sandbox is shown no key. Put {keys[0]} in .env, and run"
            f" `fleetlog config set agents.{granted.get('FLEETLOG_AGENT', 'NAME')}.env.{keys[0]} '${{{keys[0]}}}'`."
        )


def state_files(view: HomeAllowList, tools: InstalledToolFinder, folders: Sequence[Path]) -> dict[str, str]:
    """Make a ~/.claude.json that trusts these folders, with the operator's MCP servers and none of their history."""
    file = (view.layout.env_path("CLAUDE_CONFIG_DIR") or view.layout.home) / ".claude.json"
    # A home that ends with the run would have Claude Code ask these at every start.
    projects: dict[str, Any] = {str(folder): {"hasTrustDialogAccepted": True} for folder in folders}
    state: dict[str, Any] = {"hasCompletedOnboarding": True, "projects": projects}
    scrubber = SecretScrubber()
    try:
        with suppress(FileNotFoundError):
            found = json.loads(file.read_bytes())
            state |= scrubber.table({name: found[name] for name in ("mcpServers", "theme") if name in found})
            state.get("mcpServers", {}).pop(OWN_SERVER, None)  # it needs the instance, and a run has the gateway
            for folder, answers in projects.items():
                saved = found.get("projects", {}).get(folder, {})
                answers |= scrubber.table({name: value for name, value in saved.items() if name.endswith("Servers")})
    except (OSError, ValueError, AttributeError, TypeError):
        view.problems[file] = "cannot be read as JSON"
    view.withhold(file, scrubber.removed)
    text = json.dumps(state)
    tools.add_programs_in(text)
    return {".claude.json": text}
