"""Where a model's provider is, and the key that opens it."""

from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec import Struct

from fleetlog.events.errors import Refused
from fleetlog.events.rules.fleet.models import PROVIDERS, provider_of
from fleetlog.events.settings import ProviderSettings, Settings

Lookup = Callable[[str], str | None]  # a variable's value


class ModelEndpoint(Struct, frozen=True, kw_only=True):
    provider: str
    model: str
    url: str
    key: str | None = None  # it is in no tool's environment
    key_var: str | None = None
    settings: ProviderSettings = ProviderSettings()


def endpoint(settings: Settings, model: str, lookup: Lookup) -> ModelEndpoint:
    provider, name, own = provider_of(settings, model)
    variables = (own.key_var,) if own.key_var else PROVIDERS[provider].key_vars if provider in PROVIDERS else ()
    key_var = next(filter(lookup, variables), None)
    if variables and not key_var:
        raise Refused(f"{model} needs a key. Put {variables[0]}=… in .env.")
    if (key := lookup(key_var) if key_var else None) and not (key.isascii() and key.isprintable()):
        raise Refused(f"{key_var} holds characters that no key has. Copy it into .env again.")
    url = own.url or usual_url(provider, lookup)
    return ModelEndpoint(provider=provider, model=name, url=url.rstrip("/"), key=key, key_var=key_var, settings=own)


def usual_url(provider: str, lookup: Lookup) -> str:
    known = PROVIDERS[provider]
    if "://" in (url := lookup(known.url_var) or known.url):
        return url
    # OLLAMA_HOST is written as a host, with or without its port.
    has_port = url.rpartition(":")[2].isdecimal()
    return f"http://{url}" if has_port else f"http://{url}:{urlsplit(known.url).port or 80}"
