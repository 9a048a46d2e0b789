"""The browsers that the operator signed in. Of a code or a token, only its SHA-256 is here."""

from datetime import datetime

from fleetlog.events.event import Event

WEB = "web"


class WebEvent(Event, frozen=True):
    @property
    def stream(self) -> str:
        return WEB


class LinkIssued(WebEvent, frozen=True, kw_only=True, tag="web.link_issued"):
    code: str
    until: datetime


class SignedIn(WebEvent, frozen=True, kw_only=True, tag="web.signed_in"):
    code: str
    token: str
    until: datetime


class SignedOut(WebEvent, frozen=True, kw_only=True, tag="web.signed_out"):
    token: str | None  # None for every browser, and every unused link
