"""The Telegram connector, as the registry knows it."""

from collections.abc import Iterator
from functools import partial

from fleetlog.actors.connectors.shared.protocol import Connector, ConnectorSpec
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.telegram_bots import bot_tokens
from fleetlog.actors.operations.findings import Check
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.errors import Refused


def _is_configured(fleet: OpenInstance) -> bool:
    return bool(bot_tokens(fleet))


def _create(caller: Caller, consumer: EventConsumer) -> Connector:
    from fleetlog.actors.connectors.telegram.connector import TelegramConnector

    return TelegramConnector(caller, consumer)


def _checks(caller: Caller) -> Iterator[tuple[str, Check]]:
    for bot, token in bot_tokens(caller).items():
        yield f"telegram: {bot}", partial(_check_bot, caller, bot, token)


def _check_bot(fleet: OpenInstance, bot: str, token: str) -> str:
    from fleetlog.actors.connectors.telegram.api import BotClient

    telegram = fleet.settings.telegram
    username = BotClient(bot, token, telegram.api_url).me.username
    if not (telegram.allowed_chat_ids or telegram.group_chat_id):
        raise Refused(f"@{username} is allowed in no chat. Run `fleetlog init`.")
    return f"It is @{username}."


TELEGRAM = ConnectorSpec(name="telegram", is_configured=_is_configured, create=_create, checks=_checks)
