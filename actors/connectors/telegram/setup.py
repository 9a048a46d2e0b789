"""The calls that the setup wizard makes to Telegram."""

import time
from typing import Any

from fleetlog.actors.connectors.telegram.api import BotClient
from fleetlog.actors.connectors.telegram.updates import TelegramMessage, read_updates
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.errors import Refused

_PAUSE_S = 1


def has_webhook(bot: BotClient) -> bool:
    return bool(bot.call(dict[str, Any], "getWebhookInfo").get("url"))


def await_start(instance: Instance, bot: BotClient, passed: set[int]) -> TelegramMessage:
    """Wait for a /start that is not in `passed`. Nothing is acknowledged, so the fleet later gets every message."""
    while True:
        # Telegram ends the older of two polls, which would be the fleet's.
        if instance.is_running():
            raise Refused("The fleet is running, and only one program can poll a bot. Run `fleetlog down` first.")
        batch = bot.call(list[Any], "getUpdates", timeout=5, allowed_updates=["message", "callback_query"])
        updates = read_updates(batch)
        for update in updates:
            message = update.message
            if update.update_id not in passed and message and message.text.startswith("/start"):
                passed.add(update.update_id)
                return message
        if len(updates) >= 100:
            raise Refused(
                "The bot has 100 unread updates. Run `fleetlog up` once to read them, then `down` and `init`."
            )
        time.sleep(_PAUSE_S)


def rights_in(bot: BotClient, chat: int) -> tuple[bool, bool]:
    """Return whether the bot reads every message in a chat, and whether it can create topics there."""
    member = bot.call(dict[str, Any], "getChatMember", chat_id=chat, user_id=bot.me.id)
    is_admin = member.get("status") == "administrator"
    return is_admin or bot.me.can_read_all_group_messages, is_admin and bool(member.get("can_manage_topics"))


def create_topic(bot: BotClient, chat: int, name: str) -> int:
    return int(bot.call(dict[str, Any], "createForumTopic", chat_id=chat, name=name)["message_thread_id"])
