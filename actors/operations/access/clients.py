"""The operator's side of OAuth: opening enrollment, and listing, limiting and revoking clients."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.control import AlertRaised
from fleetlog.events.errors import HOW_TO_SALVAGE, Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import AppendRequest, read_string
from fleetlog.events.oauth import (
    OAuthClientRegistered,
    OAuthClientRevoked,
    OAuthClientToolsLimited,
    OAuthEnrollmentSet,
    OAuthPrivateAccessSet,
)
from fleetlog.events.rules.access.clients import OAuthClientsState
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.routing import default_address
from fleetlog.events.rules.fleet.control import FleetControlState, clear_alerts
from fleetlog.events.text import Text

_TOLD_FOR = timedelta(days=1)


class OAuthClientsUnreadable(Refused):
    """A refusal to trust any client, because an event of OAuth's state is damaged."""


class OAuthClientRow(Struct, frozen=True):
    """An OAuth client in a list."""

    id: str
    name: str
    created: datetime
    has_token: bool
    last_connection: datetime | None
    tools: tuple[str, ...]
    private: bool  # whether it may read private conversations


def clients_of(folds: StateTracker) -> OAuthClientsState:
    """Fold the OAuth clients.

    Raises OAuthClientsUnreadable if an event cannot be read, since it may be a revocation.
    """
    state = folds.add(OAuthClientsState())
    if folds.skipped:
        raise OAuthClientsUnreadable(f"Event {min(folds.skipped)}, of OAuth's state, is damaged. {HOW_TO_SALVAGE}")
    return state


def set_enrollment(caller: Caller, length: timedelta | None) -> datetime | None:
    """Open enrollment to one client for a time, and return when it closes. With no length, close it."""
    caller.must_be_owner("open or close enrollment")
    until = caller.now() + length if length else None
    caller.log.append(AppendRequest([OAuthEnrollmentSet(until=until)], caller.by))
    return until


def enrollment(fleet: OpenInstance) -> datetime | None:
    """Return when enrollment closes, or None if it is closed."""
    return clients_of(StateTracker(fleet.log)).enrolling(fleet.now())


def plain_name(name: str) -> str:
    """Return a client's name with no markup or link in it, since the client chose it."""
    return re.sub(r"[^\w -]+", " ", name)[:40].strip()


def enrollment_notice(fleet: OpenInstance, client: OAuthClientRegistered) -> list[Event]:
    """Return the alert and the post that tell the owner of a new client."""
    name = plain_name(read_string(fleet.log, client.name))
    hosts = ", ".join(dict.fromkeys(str(urlsplit(uri).hostname) for uri in client.redirects))
    news = f'An MCP client enrolled. It calls itself "{name}", and came through {hosts}. If it is not yours:'
    text = Text.of(f"{news} `fleetlog mcp clients revoke {client.client}`")
    alert = AlertRaised(subject=_alert_subject(client.client), text=text, until=fleet.now() + _TOLD_FOR, notify=False)
    return [alert, *post_to(default_address(fleet.settings, None), f"{news} /mcp_revoke {client.client}")]


def _alert_subject(client: str) -> str:
    return f"client/{client}"


def list_clients(caller: Caller) -> list[OAuthClientRow]:
    caller.must_be_owner("list the clients")
    return [
        OAuthClientRow(
            name,
            read_string(caller.log, c.registered.name),
            c.created,
            bool(c.tokens),
            c.seen,
            c.tools,
            c.reads_private,
        )
        for name, c in clients_of(StateTracker(caller.log)).clients.items()
    ]


def revoke_client(caller: Caller, client: str) -> None:
    _change(caller, client, OAuthClientRevoked(client=client))
    folds = StateTracker(caller.log)
    control = folds.add(FleetControlState())
    folds.decide(lambda: clear_alerts(control, _alert_subject(client)), caller.by)


def set_private_access(caller: Caller, client: str, *, private: bool) -> None:
    _change(caller, client, OAuthPrivateAccessSet(client=client, private=private))


def limit_client(caller: Caller, client: str, tools: Sequence[str]) -> None:
    _change(caller, client, OAuthClientToolsLimited(client=client, tools=tuple(tools)))


def _change(caller: Caller, client: str, event: Event) -> None:
    caller.must_be_owner("change a client")
    folds = StateTracker(caller.log)
    state = clients_of(folds)

    def rule() -> list[Event]:
        if client not in state.clients:
            raise Refused(f"There is no client {client[:60]!r}. `fleetlog mcp clients` lists them.")
        return [event]

    folds.decide(rule, caller.by)
