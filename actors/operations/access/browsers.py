"""Signing a browser in to the web app, and out."""

import secrets

from fleetlog.actors.instance.run_tokens import digest
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.access import browsers
from fleetlog.events.rules.access.browsers import LINK_LASTS, BrowserSessions
from fleetlog.events.web import LinkIssued, SignedOut

PREFIX = "flw_"


def issue_code(caller: Caller) -> str:
    caller.must_be_owner("sign a browser in")
    issued = LinkIssued(code=digest(code := _minted()), until=caller.now() + LINK_LASTS)
    caller.log.append(AppendRequest([issued], caller.by))
    return code


def sign_in(caller: Caller, code: str) -> str:
    """Trade a link's code for a token."""
    state, token = (folds := Folds(caller.log)).add(BrowserSessions()), _minted()
    folds.decide(lambda: browsers.sign_in(state, digest(code), digest(token), caller.now()), caller.by)
    return token


def is_signed_in(fleet: OpenInstance, token: str) -> bool:
    """An event that cannot be read may be a sign-out, so then no browser is."""
    state = (folds := Folds(fleet.log)).add(BrowserSessions())
    return not folds.skipped and state.knows(digest(token), fleet.now())


def sign_out(caller: Caller, token: str | None) -> None:
    caller.must_be_owner("sign a browser out")
    caller.log.append(AppendRequest([SignedOut(token=None if token is None else digest(token))], caller.by))


def _minted() -> str:
    return PREFIX + secrets.token_hex(24)
