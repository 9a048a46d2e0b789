"""The buttons under a message, and what a tap on one does."""

from typing import Any

from fleetlog.actors.connectors.telegram.api import BotClient
from fleetlog.actors.connectors.telegram.updates import TelegramCallbackQuery, TelegramMessage
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.approvals import answer_approval
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.events.errors import Refused, StorageError
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.chat.approvals import verdict
from fleetlog.events.rules.chat.inbox import Inbox


def approval_buttons(approval: str) -> dict[str, Any]:
    return _row({"Approve": f"approve:{approval}", "Deny": f"deny:{approval}"})


def stop_button(agent: str, turn: int) -> dict[str, Any]:
    return _row({"Stop": f"stop:{agent}:{turn}"})


def _row(buttons: dict[str, str]) -> dict[str, Any]:
    return {"inline_keyboard": [[{"text": label, "callback_data": data} for label, data in buttons.items()]]}


def handle_tap(caller: Caller, bot: BotClient, tap: TelegramCallbackQuery, message: TelegramMessage) -> None:
    """Act on a tap on a button, and show the outcome to the person who tapped."""
    try:
        outcome = _act(caller, bot, tap.data, message)
    except StorageError:
        raise
    except Refused as refusal:
        outcome = str(refusal)
    bot.try_call("answerCallbackQuery", callback_query_id=tap.id, text=outcome[:200])


def _act(caller: Caller, bot: BotClient, data: str, message: TelegramMessage) -> str:
    match data.split(":"):
        case ["approve" | "deny" as choice, approval]:
            answer_approval(caller, approval, approved=choice == "approve")
            bot.try_call("editMessageReplyMarkup", chat_id=message.chat.id, message_id=message.message_id)
            return f"{approval} is {verdict(choice == 'approve')}."
        case ["stop", agent, seq] if seq.isdecimal():
            turn = fold(caller.log, Inbox(caller.known_agent(agent))).turns.get(int(seq))
            if turn and turn.message.origin and turn.message.origin.place.chat == message.chat.id:
                stop_work(caller, agent, turn.message.conversation)
                return "Stopping."
    return "That has ended already."
