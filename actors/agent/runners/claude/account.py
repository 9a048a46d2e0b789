"""How a run of Claude Code is paid for, and its subscription's quota from Anthropic's usage endpoint."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fleetlog.actors.agent.runners.claude.login import API_KEY_VARIABLES, LOGIN_FILE
from fleetlog.actors.agent.runners.protocol import RunRequest
from fleetlog.actors.agent.runners.spec import QuotaPoll
from fleetlog.actors.host.sandbox.credentials import read_login
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.operations.budget.prices import Tariff, tariff_at
from fleetlog.events.budget import WINDOW_LENGTHS, QuotaReadingRecorded, Window
from fleetlog.events.errors import Refused
from fleetlog.events.rules.budget.accounts import OPERATORS_TOKEN, SWITCHED_OFF
from fleetlog.events.rules.fleet.models import MODEL_ALIASES
from fleetlog.events.runners import RUNNER_TRAITS

SETTINGS_FILE = EnvOverridablePath(".claude", "settings.json", moved_by="CLAUDE_CONFIG_DIR")
# Anthropic's name for each window, and the models that it is of.
WINDOWS: dict[str, tuple[Window, str | None]] = {name: (name, None) for name in WINDOW_LENGTHS} | {
    f"seven_day_{model}": ("seven_day", model) for model in MODEL_ALIASES
}
_CLOUDS = RUNNER_TRAITS["claude"].cloud_variables


class _UsageWindow(Struct):
    utilization: Annotated[float, Meta(ge=0)] | None = None
    resets_at: Annotated[datetime, Meta(tz=True)] | None = None


def claude_tariff(request: RunRequest) -> Tariff:
    """Return a run's tariff. It is a subscription only where there is a login and nothing that comes before it."""
    env = dict(request.env)
    has_helper = False
    for settings in (read_login(SETTINGS_FILE.path(env).resolve()) or {}, request.assets.settings):
        has_helper = has_helper or ("apiKeyHelper" in settings and not request.is_sandboxed)
        if isinstance(given := settings.get("env"), dict):  # a sandbox is shown no key of these
            hidden = API_KEY_VARIABLES if request.is_sandboxed else ()
            env |= {name: str(value) for name, value in given.items() if name not in hidden}
    tariff = tariff_at("anthropic", env.get("ANTHROPIC_BASE_URL"), request.model, has_key=True)
    is_subscribed = tariff.kind == "billed" and not has_helper and _subscription_token(env)
    return Tariff("anthropic", "subscription") if is_subscribed else tariff


def _subscription_token(env: Mapping[str, str]) -> str | None:
    if any(env.get(name, "") not in SWITCHED_OFF for name in (*API_KEY_VARIABLES, *_CLOUDS)):
        return None
    if token := env.get(OPERATORS_TOKEN):
        return token
    with suppress(LookupError, TypeError):
        return str((read_login(LOGIN_FILE.path(env).resolve()) or {})["claudeAiOauth"]["accessToken"])
    return None


def read_claude_quota(poll: QuotaPoll) -> list[QuotaReadingRecorded] | None:
    """Ask the usage endpoint, which is undocumented. Returns None for an account that has no token for it."""
    import httpx2

    from fleetlog.actors.host.http_clients import http_client

    if not (token := _subscription_token(poll.env)):
        return None
    try:
        with http_client(poll.url) as http:
            headers = {"authorization": f"Bearer {token}", "anthropic-beta": "oauth-2025-04-20"}
            response = http.get(poll.url, headers=headers)
        if response.status_code == 403 and not poll.is_operators:
            return None  # a token of `claude setup-token` is good only for asking a model
        if response.status_code != 200:
            raise Refused(f"it answered with HTTP {response.status_code}")
        known = {name: each for name, each in dict(json.loads(response.content)).items() if name in WINDOWS and each}
        windows = msgspec.convert(known, dict[str, _UsageWindow])
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError) as error:
        # Name only the error's type: the text of an error may quote the header that holds the token.
        raise Refused(f"the request failed with {type(error).__name__}") from None
    readings = [
        QuotaReadingRecorded(
            backend="claude",
            window=WINDOWS[name][0],
            model=WINDOWS[name][1],
            utilization=window.utilization,
            resets_at=window.resets_at,
        )
        for name, window in windows.items()
        if window.utilization is not None
    ]
    if not readings:
        raise Refused("its answer names no window")
    return readings
