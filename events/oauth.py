"""The MCP clients that the operator let in. Of a secret or a token, only its SHA-256 is here."""

from datetime import datetime

from fleetlog.events.event import Event
from fleetlog.events.text import Text

OAUTH = "oauth"


class OAuthEvent(Event, frozen=True):
    @property
    def stream(self) -> str:
        return OAUTH


class EnrollmentSet(OAuthEvent, frozen=True, kw_only=True, tag="oauth.enrollment"):
    until: datetime | None


class ClientEvent(OAuthEvent, frozen=True):
    client: str


class ClientRegistered(ClientEvent, frozen=True, kw_only=True, tag="oauth.registered"):
    name: Text
    redirects: tuple[str, ...]
    secret: str | None  # None for a public client


class TokenIssued(ClientEvent, frozen=True, kw_only=True, tag="oauth.token_issued"):
    token: str


class ClientSeen(ClientEvent, frozen=True, kw_only=True, tag="oauth.seen"):
    pass


class ClientLimited(ClientEvent, frozen=True, kw_only=True, tag="oauth.limited"):
    tools: tuple[str, ...]


class ClientRevoked(ClientEvent, frozen=True, kw_only=True, tag="oauth.revoked"):
    pass
