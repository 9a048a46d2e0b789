"""Which key or login a run of Codex uses, and how it is made to renew a login.

As with `codex exec`, CODEX_API_KEY comes before a login. OPENAI_API_KEY is used where there is neither.
"""

import json
import tomllib
from base64 import urlsafe_b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fleetlog.actors.agent.logins.renewal import CliLoginToken, LoginRenewalRecipe
from fleetlog.actors.agent.runners.probe import InstalledAgentCli
from fleetlog.actors.host import login_keepalive
from fleetlog.actors.host.sandbox.credentials import Login, read_login
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.instance.assets.runner_settings import merge_tables
from fleetlog.events.errors import Refused

Table = Mapping[str, Any]

CODEX_HOME = EnvOverridablePath(".codex", "", moved_by="CODEX_HOME")
LOGIN_FILE = EnvOverridablePath(".codex", "auth.json", moved_by="CODEX_HOME")
CONFIG_FILE = EnvOverridablePath(".codex", "config.toml", moved_by="CODEX_HOME")


def openai_key(env: Mapping[str, str], settings: Table) -> str | None:
    """Return the API key that takes the place of a login, if any."""
    variable = _key_variable(env, settings) if _needs_login(env, settings) else None
    return env[variable] if variable else None


def has_subscription(env: Mapping[str, str], settings: Table) -> bool:
    """Whether its runs use a login to ChatGPT. A login can also hold an API key, and one in a keyring may."""
    if not _needs_login(env, settings) or _key_variable(env, settings):
        return False
    login = read_login(LOGIN_FILE.path(env).resolve()) or {}
    return bool(env.get("CODEX_ACCESS_TOKEN") or (login.get("tokens") and login.get("auth_mode") != "apikey"))


def check_key(cli: InstalledAgentCli) -> str | None:
    """Say for `doctor` which key Codex uses, or that it needs none. None if it needs its login."""
    if variable := _key_variable(cli.env, cli.settings):
        if not cli.env.get(variable):
            raise Refused(f"{cli.summary}, needs {variable} for its provider. Grant that in the agent's env.")
        return f"{cli.summary}, and the key in {variable}."
    return None if _needs_login(cli.env, cli.settings) else f"{cli.summary}, on a provider that needs no login."


def _key_variable(env: Mapping[str, str], settings: Table) -> str | None:
    """Return the name of the variable that a run takes its key from. `settings` are those of the layers."""
    config = merged_config(env, settings)
    if not _needs_login(env, settings):
        name = provider_of(config).get("env_key")
        return name if isinstance(name, str) else None
    if env.get("CODEX_API_KEY"):
        return "CODEX_API_KEY"
    may_be_in_keyring = config.get("cli_auth_credentials_store") in ("keyring", "auto")
    has_login = LOGIN_FILE.path(env).exists() or env.get("CODEX_ACCESS_TOKEN") or may_be_in_keyring
    return "OPENAI_API_KEY" if env.get("OPENAI_API_KEY") and not has_login else None


def _needs_login(env: Mapping[str, str], settings: Table) -> bool:
    """Whether its provider takes OpenAI's own login or key."""
    config = merged_config(env, settings)
    provider = provider_of(config)
    is_openai = config.get("model_provider", "openai") == "openai"
    return is_openai or (bool(provider.get("requires_openai_auth")) and "env_key" not in provider)


def merged_config(env: Mapping[str, str], settings: Table) -> Table:
    """Return Codex's own config.toml, with the settings of the layers over it."""
    with suppress(OSError, ValueError):  # Codex itself names what is wrong with it
        return merge_tables(tomllib.loads(CONFIG_FILE.path(env).read_text("utf-8")), dict(settings))
    return settings


def provider_of(config: Table) -> Table:
    providers = config.get("model_providers")
    found = providers.get(str(config.get("model_provider"))) if isinstance(providers, dict) else None
    return found if isinstance(found, dict) else {}


def _token(login: Login) -> CliLoginToken | None:
    match login:
        case {"tokens": {"access_token": str(access), "refresh_token": str(refresh)}} if refresh:
            with suppress(ValueError, LookupError, TypeError):
                return CliLoginToken(access, float(json.loads(urlsafe_b64decode(f"{access.split('.')[1]}=="))["exp"]))
            return CliLoginToken(access, None)
    return None


def _without_refresh_token(login: Login) -> Login:
    """Empty the refresh token, a field that Codex needs. It then retries a refused request with the file's token."""
    tokens = login.get("tokens")
    return login | {"tokens": tokens | {"refresh_token": ""}} if isinstance(tokens, dict) else login


RENEWAL_RECIPE = LoginRenewalRecipe(
    argv=("codex", "-c", "features.plugins=false", "app-server"),
    requests=(
        {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "fleetlog", "version": "1"}}},
        {"method": "initialized"},
        {"id": login_keepalive.REQUEST_ID, "method": "account/read", "params": {"refreshToken": False}},
    ),
    cli_lock=None,
    linger_s=5,  # having lost a race for the refresh token, it renews once more in the background
    network_variables="CODEX_CA_CERTIFICATE",
    token=_token,
    without_refresh_token=_without_refresh_token,
)
