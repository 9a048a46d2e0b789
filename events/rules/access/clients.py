"""Which MCP clients are known, whether a new one may enroll, and which redirect URIs it may use."""

import re
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import unquote

from msgspec import Struct, field

from fleetlog.events import oauth
from fleetlog.events.event import Record
from fleetlog.events.oauth import OAUTH, OAuthClientRegistered
from fleetlog.events.settings import OAuthSettings

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
DEFAULT_REDIRECTS = ("https://claude.ai/*", "https://claude.com/*", *(f"http://{host}/*" for host in LOOPBACK))
# Strict, so that a browser cannot read another host out of it: no user, backslash, space or fragment.
_ADDRESS = re.compile(
    r"(?P<origin>[a-z][a-z0-9+.-]*://(?P<host>[a-z0-9.-]+|\[::1\]))(?P<port>:\d{1,5})?(?P<path>(?:[/?][!$-\[\]-~]*)?)",
    re.I,
)


class OAuthClient(Struct):
    """One registered MCP client."""

    registered: OAuthClientRegistered
    created: datetime
    token: str | None = None
    seen: datetime | None = None
    tools: tuple[str, ...] = ()


class OAuthClientsState(Struct):
    """The registered MCP clients, and the window in which new ones may enroll."""

    clients: dict[str, OAuthClient] = field(default_factory=dict)
    enrolling_until: datetime | None = None

    streams = (OAUTH,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case oauth.OAuthEnrollmentSet(until=until):
                self.enrolling_until = until
            case OAuthClientRegistered(client=client):
                self.clients[client] = OAuthClient(event, record.time)
            case oauth.OAuthTokenIssued(client=client, token=token):
                self.clients[client].token = token
            case oauth.OAuthClientSeen(client=client):
                self.clients[client].seen = record.time
            case oauth.OAuthClientToolsLimited(client=client, tools=tools):
                self.clients[client].tools = tools
            case oauth.OAuthClientRevoked(client=client):
                del self.clients[client]

    def enrolling(self, now: datetime) -> datetime | None:
        """Return when the enrollment window closes, or None if it is not open."""
        return self.enrolling_until if self.enrolling_until and now < self.enrolling_until else None


def is_redirect_allowed(uri: str, settings: OAuthSettings) -> bool:
    """Return whether a redirect URI is on the operator's allowlist or, if there is none, on the default one."""
    return matches_allowlist(uri, settings.redirect_allowlist or DEFAULT_REDIRECTS)


def matches_allowlist(uri: str, allowed: Sequence[str]) -> bool:
    """Return whether a redirect URI matches an entry of an allowlist.

    An entry that ends in * is a prefix of the path, never of the host. A loopback entry with no port matches any port.
    """
    if len(uri) > 2000:
        return False
    asked = _ADDRESS.fullmatch(uri)
    if not asked or ".." in unquote(asked["path"].partition("?")[0]):
        return False
    if asked["origin"].lower().startswith("http:") and asked["host"].lower() not in LOOPBACK:
        return False
    for entry in allowed:
        listed = _ADDRESS.fullmatch(entry.replace(":*/", "/").removesuffix("*").removesuffix(":"))
        if not listed or listed["origin"].lower() != asked["origin"].lower():
            continue
        same_port = listed["port"] == asked["port"] or (not listed["port"] and listed["host"].lower() in LOOPBACK)
        same_path = asked["path"].startswith(listed["path"]) if entry.endswith("*") else asked["path"] == listed["path"]
        if same_port and same_path:
            return True
    return False


def is_registered_redirect(uri: str, redirects: Sequence[str]) -> bool:
    """Return whether a redirect URI is one that the client registered.

    A loopback URI's port is ignored, since a program on the user's machine listens on another port each time.
    """

    def portless(address: str) -> str:
        found = _ADDRESS.fullmatch(address)
        return found["origin"] + found["path"] if found and found["host"].lower() in LOOPBACK else address

    return portless(uri) in map(portless, redirects)
