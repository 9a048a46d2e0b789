"""The fleet's Telegram bots: their tokens, and the ids of the chats that they are allowed in."""

from fleetlog.actors.instance.identity import agent_variable
from fleetlog.actors.instance.settings_file import Table, put
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import change_settings
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.chat.routing import is_allowed
from fleetlog.events.telegram import SHARED_BOT, TelegramChatMigrated


def token_name(bot: str) -> str:
    """Return the name in .env of a bot's token."""
    return agent_variable("fleetlog" if bot == SHARED_BOT else bot, "TELEGRAM_TOKEN")


def bot_tokens(fleet: OpenInstance) -> dict[str, str]:
    """Return each bot's token. Telegram allows one poll a token, so one that is given twice is the first bot's."""
    bots: dict[str, str] = {}
    for bot in (SHARED_BOT, *fleet.settings.agents):
        if (token := fleet.recorder.secret(token_name(bot))) and token not in bots.values():
            bots[bot] = token
    return bots


def update_chat_id(caller: Caller, old: int, new: int) -> None:
    """Give a group that has become a supergroup its new id, in the outbox and in fleet.toml."""

    def renumber(document: Table) -> None:
        if old in telegram.allowed_chat_ids:
            chats = dict.fromkeys(new if chat == old else chat for chat in telegram.allowed_chat_ids)
            put(document, ("telegram", "allowed_chat_ids"), list(chats))
        if old == telegram.group_chat_id:
            put(document, ("telegram", "group_chat_id"), new)

    caller.log.append(AppendRequest([TelegramChatMigrated(old=old, new=new)], "telegram"))
    telegram = caller.settings.telegram
    if is_allowed(telegram, old):
        change_settings(caller, renumber)
