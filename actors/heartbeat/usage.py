"""Anthropic's usage endpoint, asked with Claude Code's own login. It is undocumented, so polling is off by default."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.secrets import read_env_file
from fleetlog.events.budget import WINDOW_LENGTHS, QuotaReadingRecorded
from fleetlog.events.errors import Refused
from fleetlog.events.rules.scheduling.usage_polls import POLLED

_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"


class _UsageWindow(Struct):
    utilization: Annotated[float, Meta(ge=0)] | None = None
    resets_at: Annotated[datetime, Meta(tz=True)] | None = None


class _QuotaResponse(Struct):
    five_hour: _UsageWindow | None = None
    seven_day: _UsageWindow | None = None


def read_usage(instance: Instance, url: str) -> list[QuotaReadingRecorded] | None:
    """Fetch the current quota readings, or return None if Claude Code has no login."""
    import httpx2

    from fleetlog.actors.host.http_clients import http_client

    if not (token := _token(instance)):
        return None
    try:
        with http_client(url) as http:
            response = http.get(url, headers={"authorization": f"Bearer {token}", "anthropic-beta": "oauth-2025-04-20"})
        if response.status_code != 200:
            raise Refused(f"it answered with HTTP {response.status_code}")
        usage = msgspec.json.decode(response.content, type=_QuotaResponse)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        # Name only the error's type: the text of an error may quote the header that holds the token.
        raise Refused(f"the request failed with {type(error).__name__}") from None
    readings = [
        QuotaReadingRecorded(backend=POLLED, window=name, utilization=window.utilization, resets_at=window.resets_at)
        for name in WINDOW_LENGTHS
        if (window := getattr(usage, name)) and window.utilization is not None
    ]
    if not readings:
        raise Refused("its answer names no window")
    return readings


def _token(instance: Instance) -> str | None:
    if token := read_env_file(instance.env_file).get(_TOKEN) or os.environ.get(_TOKEN):
        return token
    with suppress(OSError, ValueError, LookupError, TypeError):
        login = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", ".credentials.json")
        return str(msgspec.json.decode(login.read_bytes())["claudeAiOauth"]["accessToken"])
    return None
