"""The proxy variables of the environment, and the addresses that never go through a proxy."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fleetlog.events.errors import Refused

_SOCKS_PORT = 1080


def is_loopback(url: str) -> bool:
    """Whether an address means this machine. To a proxy it would mean the proxy's."""
    with suppress(ValueError):
        host = (urlsplit(url).hostname or "").removesuffix(".")
        if host.rpartition(".")[2] == "localhost":
            return True
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return False


def normalize_proxy_variables() -> None:
    """Rewrite this process's proxy variables as HTTP libraries need them, since some make clients of their own."""
    os.environ.update(proxy_variables(os.environ))


def proxy_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the proxy variables of an environment, in the form that HTTP libraries need."""
    found = {name: value for name, value in environ.items() if re.fullmatch(r"(https?|all)_proxy", name, re.I)}
    for name, value in found.items():
        with suppress(ValueError):  # `check_proxy_variables` reports it
            found[name] = _normalized(value)
    return found


def check_proxy_variables() -> None:
    """Refuse a proxy that cannot be used, which is better than going around it."""
    for scheme in ("http", "https", "all"):
        lower = f"{scheme}_proxy"
        name = lower if lower in os.environ else lower.upper()
        try:
            if value := os.environ.get(name):
                _normalized(value)
        except ValueError:
            # The value is left out, since it may hold a password.
            raise Refused(
                f"{name} is not an http://, https:// or socks5:// proxy's address."
                " Correct or unset it, and restart the fleet if it is running."
            ) from None


def _normalized(proxy: str) -> str:
    # Desktops such as GNOME write socks://, and mean that the proxy resolves host names.
    proxy = re.sub(r"(?i)^socks://", "socks5h://", proxy.strip())
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if parts.scheme not in ("http", "https", "socks5", "socks5h") or not parts.hostname:
        raise ValueError(parts.scheme)
    if parts.port is None and parts.scheme.startswith("socks"):
        return f"{parts.scheme}://{parts.netloc}:{_SOCKS_PORT}"
    return proxy
