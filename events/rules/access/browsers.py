"""A sign-in link works once, and briefly."""

from datetime import datetime, timedelta

from msgspec import Struct, field

from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.web import WEB, LinkIssued, SignedIn, SignedOut

LINK_LASTS = timedelta(minutes=10)
SIGN_IN_LASTS = timedelta(days=30)


class BrowserSessions(Struct):
    links: dict[str, datetime] = field(default_factory=dict)
    tokens: dict[str, datetime] = field(default_factory=dict)

    streams = (WEB,)

    def apply(self, record: Record) -> None:
        self.links, self.tokens = (
            {digest: until for digest, until in each.items() if until > record.time}
            for each in (self.links, self.tokens)
        )
        match record.event:
            case LinkIssued(code=code, until=until):
                self.links[code] = until
            case SignedIn(code=code, token=token, until=until):
                self.links.pop(code, None)
                self.tokens[token] = until
            case SignedOut(token=None):
                self.links, self.tokens = {}, {}
            case SignedOut(token=str(token)):
                self.tokens.pop(token, None)

    def knows(self, token: str, now: datetime) -> bool:
        return now < self.tokens.get(token, now)


def sign_in(state: BrowserSessions, code: str, token: str, now: datetime) -> list[Event]:
    if now >= state.links.get(code, now):
        raise Refused("That link was used already, or has run out. `fleetlog web` makes a new one.")
    return [SignedIn(code=code, token=token, until=now + SIGN_IN_LASTS)]
