"""Arguments that several commands take."""

import select
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import typer

from fleetlog.actors.instance.text_files import decode_text
from fleetlog.cli.output import warn
from fleetlog.events.duration import Duration
from fleetlog.events.errors import Refused
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.quantities import parse_count, parse_money

T = TypeVar("T")
_PIPE_WAIT_S = 3


def count(typed: str) -> int:
    """Parse an argument that is a whole number."""
    return _parsed(parse_count, typed)


def count_in(lowest: int = 1, highest: int = 10**15) -> Callable[[str], int]:
    """Return the parser of an argument that is a whole number in a range."""

    def count_in_range(typed: str) -> int:
        if not lowest <= (number := count(typed)) <= highest:
            raise typer.BadParameter(f"{number:,} is not in the range from {lowest:,} to {highest:,}.")
        return number

    return count_in_range


def money(typed: str) -> float:
    """Parse an argument that is an amount of dollars."""
    return _parsed(parse_money, typed)


def _parsed(read: Callable[[object], T], typed: str) -> T:
    try:
        return read(typed)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None


Format = Annotated[Literal["text", "json"], typer.Option("--format", case_sensitive=False, help="How to print.")]
TableFormat = Annotated[Literal["text", "json", "csv"], typer.Option("--format", case_sensitive=False)]
At = Annotated[str | None, typer.Option("--at", metavar="TIME|SEQ", help="As it was then, such as 2h or yesterday.")]
Project = Annotated[Path, typer.Option(metavar="DIR", exists=True, file_okay=False, help="The workspace.")]
Limit = Annotated[
    int | None, typer.Option("--limit", "-n", parser=count_in(1, 10**9), metavar="N", help="The most to show.")
]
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
    return decode_text(body, "Standard input")


def text_and_stdin(argument: str, expected: bool | None) -> str:
    """Return a TEXT argument, followed by whatever is piped in.

    Unless that is `expected`, a pipe that stays silent is given up, since many programs leave one open unused.
    """
    if argument == "-" or expected is False or not sys.stdin or (sys.stdin.isatty() and not expected):
        return text_or_stdin(argument)
    if not expected and not select.select([sys.stdin], [], [], _PIPE_WAIT_S)[0]:
        warn(f"Standard input was silent for {_PIPE_WAIT_S} s, so it is not sent. To wait for it, add --stdin.")
        return argument
    piped = text_or_stdin("-")
    return f"{argument}\n\n{piped}" if piped.strip() else argument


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


def comma_separated(given: Iterable[str] | None) -> list[str]:
    """Return the values of an option that can be repeated, or hold several with commas between them."""
    return [each.strip() for typed in given or () for each in typed.split(",") if each.strip()]
