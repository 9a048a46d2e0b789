"""Arguments that several commands take."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from fleetlog.events.duration import Duration
from fleetlog.events.errors import Refused
from fleetlog.events.messages import MAX_MESSAGE_BYTES

Format = Annotated[Literal["text", "json"], typer.Option("--format", case_sensitive=False, help="How to print.")]
TableFormat = Annotated[Literal["text", "json", "csv"], typer.Option("--format", case_sensitive=False)]
At = Annotated[str | None, typer.Option("--at", metavar="TIME|SEQ", help="As it was then, such as 2h or yesterday.")]
Project = Annotated[Path, typer.Option(metavar="DIR", exists=True, file_okay=False, help="The workspace.")]
Limit = Annotated[int | None, typer.Option("--limit", "-n", min=1, max=10**9, help="The most to show.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def must_confirm(action: str, yes: bool) -> None:
    """Ask on a terminal whether to do something, such as "remove 2 tasks". Elsewhere, refuse it without `--yes`."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Refused(f"That would {action}. Confirm it with --yes.")
    typer.confirm(f"{action[0].upper()}{action[1:]}?", abort=True, err=True)


def text_or_stdin(argument: str) -> str:
    """Return a TEXT argument, or standard input if it is `-`. Reading stops just past the limit of a message."""
    if argument != "-":
        return argument
    body = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1)
    if len(body) > MAX_MESSAGE_BYTES:
        raise Refused("The text is over the limit of 1 MiB. Put it in a file, and send the file's path.")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused(
            f"Standard input is not UTF-8 (byte {error.start}). Convert it, for example with iconv."
        ) from None


def duration(typed: str | None) -> Duration | None:
    """Parse an optional DURATION argument."""
    try:
        return None if typed is None else Duration.parse(typed)
    except ValueError as error:
        raise Refused(f"{error}.") from None


def picture_kind(path: Path) -> Literal["png", "svg"]:
    """Return the image format that a path's suffix names, or refuse it."""
    suffix = path.suffix.lower()
    if suffix not in (".png", ".svg"):
        raise Refused(f"{path} does not name a picture. End it in .png or .svg.")
    return "svg" if suffix == ".svg" else "png"
