"""How a run of Codex is paid for, and its subscription's quota as its app server gives it."""

import shutil
from collections.abc import Iterator

from msgspec.structs import replace

from fleetlog.actors.agent.logins.renewal import ask_on_host
from fleetlog.actors.agent.runners.codex.login import (
    LOGIN_FILE,
    RENEWAL_RECIPE,
    has_subscription,
    merged_config,
    provider_of,
)
from fleetlog.actors.agent.runners.output_parser import Json, reading_of
from fleetlog.actors.agent.runners.protocol import RunRequest
from fleetlog.actors.agent.runners.spec import QuotaPoll
from fleetlog.actors.host.login_keepalive import REQUEST_ID
from fleetlog.actors.operations.budget.prices import Tariff, tariff_at
from fleetlog.events.budget import QuotaReadingRecorded, window_lasting
from fleetlog.events.errors import Refused

READ_LIMITS = "account/rateLimits/read"


def codex_tariff(request: RunRequest) -> Tariff:
    config = merged_config(request.env, request.assets.settings)
    name = str(config.get("model_provider", "openai"))
    if has_subscription(request.env, request.assets.settings):
        return Tariff(name, "subscription")
    provider = provider_of(config)
    url = provider.get("base_url")
    has_key = any("key" in each or "auth" in each or "token" in each or "headers" in each for each in provider)
    model = request.model or config.get("model")
    return tariff_at(name, str(url) if url else None, str(model), has_key=has_key)


def limited_model(bucket: Json) -> str | None:
    """Return the model that a bucket of limits is for, or None for the account's own."""
    if bucket.get("limitId") in (None, "codex"):
        return None
    return str(bucket.get("normalModelSlug") or bucket.get("limitName") or bucket["limitId"]).lower()


def readings_in(limits: Json) -> Iterator[QuotaReadingRecorded]:
    """Yield the readings of an update, which has one bucket, or of the answer to READ_LIMITS, which has all."""
    for bucket in (limits.get("rateLimitsByLimitId") or {"": limits["rateLimits"]}).values():
        for limit in filter(None, (bucket.get("primary"), bucket.get("secondary"))):
            # `primary` may be either window, so they are told apart by length.
            if window := window_lasting(limit.get("windowDurationMins") or 0):
                yield from reading_of(
                    "codex", window, limit["usedPercent"], limit.get("resetsAt"), limited_model(bucket)
                )


def read_codex_quota(poll: QuotaPoll) -> list[QuotaReadingRecorded] | None:
    """Ask an app server on the host. None where the agent writes its own settings, which can name commands."""
    if not (poll.is_home_trusted and has_subscription(poll.env, {}) and shutil.which("codex", path=poll.env["PATH"])):
        return None
    recipe = replace(
        RENEWAL_RECIPE, requests=(*RENEWAL_RECIPE.requests[:-1], {"id": REQUEST_ID, "method": READ_LIMITS})
    )
    answer = ask_on_host(recipe, LOGIN_FILE.path(poll.env).resolve(), poll.env, poll.path_policy)
    try:
        readings = list(readings_in(answer["result"]))
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        readings = []
    if not readings:
        raise Refused("its app server named no window")
    return readings
