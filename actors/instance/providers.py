"""Finds the address and the API key of a model's provider."""

from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec import Struct

from fleetlog.events.errors import Refused
from fleetlog.events.rules.fleet.models import PROVIDERS, provider_of
from fleetlog.events.settings import Settings

Lookup = Callable[[str], str | None]  # a variable's value


class ModelEndpoint(Struct, frozen=True, kw_only=True):
    """All that is needed to call one model: its provider, address and key."""

    provider: str
    model: str
    url: str
    key: str | None = None  # it is in no tool's environment
    key_var: str | None = None


def endpoint(settings: Settings, model: str, lookup: Lookup) -> ModelEndpoint:
    """Return a model's endpoint. Raises Refused if its key is missing or malformed."""
    provider, name, provider_settings = provider_of(settings, model)
    default_variables = PROVIDERS[provider].key_vars if provider in PROVIDERS else ()
    variables = (provider_settings.key_var,) if provider_settings.key_var else default_variables
    key_var = next(filter(lookup, variables), None)
    if variables and not key_var:
        raise Refused(f"{model} needs a key. Put {variables[0]}=… in the instance's .env.")
    key = lookup(key_var) if key_var else None
    if key and not (key.isascii() and key.isprintable()):
        raise Refused(f"{key_var} holds characters that no key has. Copy it into .env again.")
    url = provider_settings.url or default_url(provider, lookup)
    return ModelEndpoint(provider=provider, model=name, url=url.rstrip("/"), key=key, key_var=key_var)


def default_url(provider: str, lookup: Lookup) -> str:
    """Return a known provider's address: that of its variable, or else its default."""
    known = PROVIDERS[provider]
    url = lookup(known.url_var) or known.url
    if "://" in url:
        return url
    # OLLAMA_HOST is written as a host, with or without its port.
    has_port = url.rpartition(":")[2].isdecimal()
    return f"http://{url}" if has_port else f"http://{url}:{urlsplit(known.url).port or 80}"
