"""The CalDAV connector, as the registry knows it."""

from collections.abc import Iterator
from functools import partial

from fleetlog.actors.connectors.shared.protocol import Connector, ConnectorSpec
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.findings import Check
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.caldav import TWODO


def _is_configured(fleet: OpenInstance) -> bool:
    return bool(fleet.settings.caldav.url)


def _create(caller: Caller, consumer: EventConsumer) -> Connector:
    from fleetlog.actors.connectors.caldav.connector import CalDavConnector

    return CalDavConnector(caller, consumer)


def _checks(caller: Caller) -> Iterator[tuple[str, Check]]:
    from fleetlog.actors.connectors.caldav.api import check_access

    if _is_configured(caller):
        yield "caldav", partial(check_access, caller)


CALDAV = ConnectorSpec(name=TWODO, is_configured=_is_configured, create=_create, checks=_checks)
