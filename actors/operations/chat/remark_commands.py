"""The slash commands that speak to a task: `/tell` and `/answer`."""

import re

from fleetlog.actors.operations.chat.slash_context import SlashCommandContext
from fleetlog.actors.operations.tasks.remarks import tell_task
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.text import first_few

_TASK_ID = re.compile(r"T-\d+", re.IGNORECASE)


def tell_command(screen: SlashCommandContext, argument: str) -> str:
    name, text = _first_word_and_rest(argument)
    if not text:
        raise Refused("Name the task, and say what it should know: /tell T-7 Leave the tests alone")
    return _speak(screen, name, text, answers=False)


def answer_command(screen: SlashCommandContext, argument: str) -> str:
    """Answer the task that is named or else the only one that asks. A bare number is an answer, and names no task."""
    board = fold(screen.caller.log, Board())
    name, text = _first_word_and_rest(argument)
    if not (_TASK_ID.fullmatch(name) or name.upper() in board.tasks):
        asking = [task.id for task in board.tasks.values() if task.question]
        if not asking:
            raise Refused("No task has an open question. /tell ID TEXT speaks to one anyway.")
        if len(asking) > 1:
            raise Refused(f"Several tasks ask: {first_few(asking, 10)}. Say which, as in: /answer {asking[0]} Yes")
        name, text = asking[0], argument
    if not text:
        raise Refused(f"Give the answer too, as in: /answer {name} Yes")
    return _speak(screen, name, text, answers=True)


def _first_word_and_rest(argument: str) -> tuple[str, str]:
    first, rest, *_ = *argument.split(maxsplit=1), "", ""
    return first.rstrip(":,"), rest


def _speak(screen: SlashCommandContext, name: str, text: str, *, answers: bool) -> str:
    told = tell_task(screen.caller, name, text, answers=answers, key=f"{screen.key}/tell" if screen.key else None)
    return " ".join(filter(None, (told.sentence, screen.secret_notice(text, None))))
