"""Web events: the browsers that the operator signed in. Codes and tokens are stored only as SHA-256 hashes."""

from datetime import datetime

from fleetlog.events.event import Event

WEB = "web"


class WebEvent(Event, frozen=True):
    """The base of events in the web stream."""

    @property
    def stream(self) -> str:
        return WEB


class SignInLinkIssued(WebEvent, frozen=True, kw_only=True, tag="web.link_issued"):
    """A new single-use sign-in link."""

    code: str
    until: datetime


class BrowserSignedIn(WebEvent, frozen=True, kw_only=True, tag="web.signed_in"):
    """The exchange of a link's code for a browser's session token."""

    code: str
    token: str
    until: datetime


class BrowserSignedOut(WebEvent, frozen=True, kw_only=True, tag="web.signed_out"):
    """The end of one browser's session, or of all."""

    token: str | None  # None for every browser, and every unused link
