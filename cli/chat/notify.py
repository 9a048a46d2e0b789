"""The `notify` command."""

from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.operations.chat import notifications
from fleetlog.cli.arguments import text_or_stdin
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import note, say

app = typer.Typer()


@app.command()
def notify(
    ctx: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="[TOPIC] TEXT", help="Markdown, or - for standard input.")],
    topic: Annotated[
        str | None, typer.Option("--topic", "--agent", help="An agent, a project topic, an id, general or owner.")
    ] = None,
    files: Annotated[list[Path] | None, typer.Option("--file", exists=True, dir_okay=False)] = None,
) -> None:
    """Post to Telegram, and print the post's seq. A text that the topic got in the last minute is dropped."""
    if len(words) > (1 if topic else 2):
        ctx.fail("Give one topic, and the text in quotes.")
    with as_caller(despite_broken_settings=True) as caller:
        seq = notifications.notify(caller, words[0] if words[1:] else topic, text_or_stdin(words[-1]), files or ())
        if seq is None:
            note("Dropped: that topic got the same text in the last minute, or is about to.")
            return
        say(str(seq))
        if not caller.instance.is_running():
            note("The fleet is down. The post is kept, and is sent after `fleetlog up`.")
