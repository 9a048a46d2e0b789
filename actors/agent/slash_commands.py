"""A slash command of the operator's or the project's, expanded for one run."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from fleetlog.actors.agent.runners.program import run_script
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.events.errors import Refused
from fleetlog.events.rules.parsing.slash import slash_in

_PARTS = re.compile(
    r"!`(?P<shell>[^`\n]+)`|^```!\n(?P<fenced>.*?)^```|\$(?P<argument>ARGUMENTS\b|[1-9]\b)", re.DOTALL | re.MULTILINE
)
_PATIENCE = timedelta(minutes=1)
_MOST_CHARACTERS = 100_000


def expansion(asked: str, request: RunRequest, cancel: CancelToken) -> tuple[str, str] | None:
    """The command's name and its text, if that is what the message starts with."""
    if not (typed := slash_in(asked)) or not (command := request.assets.catalogue.command(typed.name)):
        return None
    given, words = typed.argument, typed.argument.split()
    with suppress(ValueError):
        words = shlex.split(given)
    values = {"ARGUMENTS": given} | {str(number): word for number, word in enumerate(words, 1)}
    text = _filled(command.body, values, lambda script: _printed(script, values, request, cancel))
    place = f"Its files are in {command.file.parent}.\n\n" if command.name in request.assets.catalogue.skills else ""
    return command.name, place + text


def _filled(template: str, values: dict[str, str], run: Callable[[str], str]) -> str:
    """In one pass, so that nothing typed and nothing printed is ever taken for a shell block."""
    return _PARTS.sub(
        lambda part: values.get(part["argument"], "") if part["argument"] else run(part["shell"] or part["fenced"]),
        template,
    )


def _printed(script: str, values: dict[str, str], request: RunRequest, cancel: CancelToken) -> str:
    """The arguments reach the shell as variables, and never as part of its text."""
    if request.mode == "plan" and not request.sandbox:
        raise Refused(
            "In plan mode, a command's shell blocks run only in a sandbox. Give the agent one, or turn /plan off."
        )
    words = shlex.join(word for name, word in values.items() if name.isdecimal())
    given = f"ARGUMENTS={shlex.quote(values['ARGUMENTS'])}; set -- {words}\n{script}".replace("\0", "")
    printed, ended = run_script(request, cancel, given, _PATIENCE)
    failure = "" if ended.succeeded else f"\n[`{script}` failed: {ended.stderr or ended.how}, {ended.code}]"
    return " ".join(printed[:_MOST_CHARACTERS].split(" ")[: -1 if printed[_MOST_CHARACTERS:] else None]) + failure
