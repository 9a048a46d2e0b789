"""The `task tell` and `task answer` commands."""

from typing import Annotated

import typer

from fleetlog.actors.operations.tasks.remarks import tell_task
from fleetlog.cli.arguments import text_or_stdin
from fleetlog.cli.context import as_caller, warn_of_secrets
from fleetlog.cli.output import say

commands = typer.Typer()

Words = Annotated[str, typer.Argument(help="What to say, or - for standard input.")]


@commands.command()
def tell(task: str, text: Words) -> None:
    """Say something to a task. If it is running, it hears it at its next step."""
    _speak(task, text_or_stdin(text), answers=False)


@commands.command()
def answer(task: str, text: Words) -> None:
    """Answer the question that a task waits on, so that it goes on."""
    _speak(task, text_or_stdin(text), answers=True)


def _speak(task: str, text: str, *, answers: bool) -> None:
    with as_caller() as caller:
        say(tell_task(caller, task, text, answers=answers).sentence)
        warn_of_secrets(caller, text)
