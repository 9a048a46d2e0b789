"""Which key or login `codex exec` uses. It reads CODEX_API_KEY, never OPENAI_API_KEY, and prefers it to a login."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fleetlog.actors.agent.logins.files import login_file
from fleetlog.actors.instance.assets.runner_settings import merged

Table = Mapping[str, Any]


def key_variables(env: Mapping[str, str], settings: Table) -> dict[str, str]:
    """Return the variable that makes Codex use a granted OPENAI_API_KEY, where it has nothing else."""
    uses_it = needs_login(env, settings) and key_variable(env, settings) == "OPENAI_API_KEY"
    return {"CODEX_API_KEY": env["OPENAI_API_KEY"]} if uses_it else {}


def key_variable(env: Mapping[str, str], settings: Table) -> str | None:
    """Return the name of the variable that a run takes its key from. `settings` are those of the layers."""
    config = _config(env, settings)
    if not needs_login(env, settings):
        name = _provider(config).get("env_key")
        return name if isinstance(name, str) else None
    if env.get("CODEX_API_KEY"):
        return "CODEX_API_KEY"
    may_be_in_keyring = config.get("cli_auth_credentials_store") in ("keyring", "auto")
    has_login = login_file("codex", env).exists() or env.get("CODEX_ACCESS_TOKEN") or may_be_in_keyring
    return "OPENAI_API_KEY" if env.get("OPENAI_API_KEY") and not has_login else None


def needs_login(env: Mapping[str, str], settings: Table) -> bool:
    """Whether its provider takes OpenAI's own login or key."""
    config = _config(env, settings)
    provider = _provider(config)
    is_openai = config.get("model_provider", "openai") == "openai"
    return is_openai or (bool(provider.get("requires_openai_auth")) and "env_key" not in provider)


def _config(env: Mapping[str, str], settings: Table) -> Table:
    file = Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/"), ".codex"), "config.toml")
    with suppress(OSError, ValueError):  # Codex itself names what is wrong with it
        return merged(tomllib.loads(file.read_text("utf-8")), dict(settings))
    return settings


def _provider(config: Table) -> Table:
    providers = config.get("model_providers")
    found = providers.get(str(config.get("model_provider"))) if isinstance(providers, dict) else None
    return found if isinstance(found, dict) else {}
