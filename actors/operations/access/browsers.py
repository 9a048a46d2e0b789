"""Signing a browser in to the web app, and out."""

import secrets

from fleetlog.actors.instance.run_tokens import digest
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.access import browsers
from fleetlog.events.rules.access.browsers import LINK_LIFETIME, BrowserSessionsState
from fleetlog.events.web import BrowserSignedOut, SignInLinkIssued

PREFIX = "flw_"


def issue_code(caller: Caller) -> str:
    """Issue the one-time code of a sign-in link. The log keeps only its hash."""
    caller.must_be_owner("sign a browser in")
    code = _new_secret()
    issued = SignInLinkIssued(code=digest(code), until=caller.now() + LINK_LIFETIME)
    caller.log.append(AppendRequest([issued], caller.by))
    return code


def sign_in(caller: Caller, code: str) -> str:
    """Trade a link's code for a token."""
    folds = StateTracker(caller.log)
    state = folds.add(BrowserSessionsState())
    token = _new_secret()
    folds.decide(lambda: browsers.sign_in(state, digest(code), digest(token), caller.now()), caller.by)
    return token


def is_signed_in(fleet: OpenInstance, token: str) -> bool:
    """Say whether a token is a signed-in browser's.

    While an event is unreadable no browser is signed in, since that event may be a sign-out.
    """
    folds = StateTracker(fleet.log)
    state = folds.add(BrowserSessionsState())
    return not folds.skipped and state.knows(digest(token), fleet.now())


def sign_out(caller: Caller, token: str | None) -> None:
    """Sign one browser out or, with no token, all of them."""
    caller.must_be_owner("sign a browser out")
    caller.log.append(AppendRequest([BrowserSignedOut(token=None if token is None else digest(token))], caller.by))


def _new_secret() -> str:
    return PREFIX + secrets.token_hex(24)
