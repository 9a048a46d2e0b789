"""The hosts and local ports that a sandboxed run is granted."""

import shutil
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from fleetlog.actors.agent.sidecars.keeping import Running
from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.cell import PROXY
from fleetlog.actors.host.sandbox.relays import Address, Handler
from fleetlog.events.errors import Refused
from fleetlog.events.settings import AgentSettings

# Each CLI's model, and where it renews its login.
_ANTHROPIC = ("api.anthropic.com", "platform.claude.com", "console.anthropic.com")
_OPENAI = ("api.openai.com", "chatgpt.com", "auth.openai.com")
_MODEL_HOSTS = {
    "claude": _ANTHROPIC,
    "codex": _OPENAI,
    "opencode": (*_ANTHROPIC, *_OPENAI, "generativelanguage.googleapis.com"),
}


def ways_out(
    own: AgentSettings, runner: str, env: Mapping[str, str], sidecars: Sequence[Running]
) -> dict[Address, Handler]:
    ways = {
        (host, port): relays.to((host, port))
        for each in sidecars
        if (host := each.start.host) and (port := each.start.port)
    }
    if own.network:  # then these serve only the built-in loop's contained commands
        return ways if shutil.which("socat") else {}
    urls = [value for name, value in env.items() if name.endswith("_BASE_URL") or name == "FLEETLOG_MCP_URL"]
    places = {address_of(each) for each in (*urls * (runner != "api"), *_MODEL_HOSTS.get(runner, ()), *own.allow_hosts)}
    local = {(host, port) for host, port in places if host == "localhost" or host.startswith("127.")}
    ways |= {(host.replace("localhost", "127.0.0.1"), port): relays.to((host, port)) for host, port in local}
    return ways | ({PROXY: relays.proxy_to(places - local)} if places - local else {})


def address_of(typed: str) -> Address:
    """Of a URL, or of a host with or without its port."""
    try:
        url = urlsplit(typed if "://" in typed else f"https://{typed}")
        return url.hostname or "", url.port or (80 if url.scheme == "http" else 443)
    except ValueError:
        raise Refused("An entry of allow_hosts, or a base URL, is no address. Write it as HOST:PORT.") from None
