"""The part of `init` that connects Telegram, so that nobody looks an id up by hand."""

import typer

from fleetlog.actors.connectors.telegram import setup
from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError
from fleetlog.actors.connectors.telegram.updates import TelegramChat
from fleetlog.actors.instance.seed import add_secret
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.telegram_bots import bot_tokens, token_name, update_chat_id
from fleetlog.actors.operations.fleet.settings import set_setting
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.cli.output import note, one_line, warn
from fleetlog.events.rules.chat.routing import group_of
from fleetlog.events.telegram import SHARED_BOT


def connect_telegram(caller: Caller) -> None:
    if not (bot := _bot(caller)):
        return
    if setup.has_webhook(bot) and _ask("This bot has a webhook, which keeps Fleetlog from polling it. Remove that?"):
        bot.call(object, "deleteWebhook")
    telegram = caller.settings.telegram
    if not (telegram.allowed_chat_ids or telegram.group_chat_id) or _ask("Add another chat?", default=False):
        _find_chat(caller, bot)
    if group := group_of(caller.settings.telegram):
        try:
            _set_up_group(caller, bot, group)
        except TelegramError as failure:
            if not failure.migrated_to:
                raise
            update_chat_id(caller, group, failure.migrated_to)  # turning Topics on gives a group a new id
            _set_up_group(caller, bot, failure.migrated_to)
    if not caller.settings.telegram.announce:
        set_setting(caller, "telegram.announce", "general" if group else "owner")


def _ask(question: str, *, default: bool = True) -> bool:
    return typer.confirm(question, default=default, err=True)


def _bot(fleet: OpenInstance) -> BotClient | None:
    name, token = next(iter(bot_tokens(fleet).items()), (SHARED_BOT, ""))
    stored_token = token
    while True:
        if not token:
            note("\nTo talk to your agents in Telegram, send /newbot to @BotFather. It answers with a token.")
            token = typer.prompt("Token (Enter to skip)", "", show_default=False, hide_input=True, err=True).strip()
        if not token:
            return None
        bot = BotClient(name, token, fleet.settings.telegram.api_url)
        try:
            note(f"The token is that of @{one_line(bot.me.username)}.")
        except TelegramError as failure:
            warn("Telegram does not know that token." if failure.code in (401, 404) else str(failure))
            token = ""
            continue
        if token != stored_token:
            add_secret(fleet.instance, token_name(name), token)
            fleet.refresh_settings()
        return bot


def _find_chat(caller: Caller, bot: BotClient) -> None:
    note(
        "\nFor a topic for each agent: create a group, turn Topics on in its settings, and add the bot as an admin who"
        f" can manage topics.\nThen send /start@{bot.me.username} in that group, or /start to the bot itself. Waiting…"
    )
    passed: set[int] = set()
    while True:
        message = setup.await_start(caller.instance, bot, passed)
        sender = message.sender
        if message.sender_chat or not sender:
            warn("That came from an anonymous admin. Turn Remain Anonymous off, and send it again.")
            continue
        who = f"{sender.first_name} (@{sender.username or sender.id})"
        if _ask(one_line(f"{who} wrote in {_named(message.chat)}. Is that you?", 200)):
            break
    telegram = caller.settings.telegram
    set_setting(caller, "telegram.owner_user_ids", str(list(dict.fromkeys((*telegram.owner_user_ids, sender.id)))))
    chats = dict.fromkeys((*telegram.allowed_chat_ids, message.chat.id, sender.id))
    set_setting(caller, "telegram.allowed_chat_ids", str(list(chats)))
    if message.chat.id < 0 and not telegram.group_chat_id:
        set_setting(caller, "telegram.group_chat_id", str(message.chat.id))


def _named(chat: TelegramChat) -> str:
    return f'the group "{chat.title}"' if chat.id < 0 else "a private chat"


def _set_up_group(caller: Caller, bot: BotClient, group: int) -> None:
    """Check the bot's rights in the group, and offer to create a topic for each agent that has none."""
    reads_all, manages_topics = setup.rights_in(bot, group)
    if not reads_all:
        warn(
            "Privacy mode is on, so the bot sees only commands. Make it an admin, or send /setprivacy to @BotFather and"
            " then remove it from the group and add it again."
        )
    without_topic = [name for name, agent_settings in caller.settings.agents.items() if not agent_settings.thread_id]
    if not without_topic:
        return
    if not (manages_topics and bot.call(TelegramChat, "getChat", chat_id=group).is_forum):
        warn("For a topic for each agent, turn Topics on, let the bot manage topics, and run `fleetlog init` again.")
    elif _ask(f"Create a topic for {', '.join(without_topic)}?"):
        for name in without_topic:
            set_setting(caller, f"agents.{name}.thread_id", str(setup.create_topic(bot, group, name)))
        if not caller.settings.telegram.announce:
            set_setting(caller, "telegram.announce", str(setup.create_topic(bot, group, "Announcements")))
