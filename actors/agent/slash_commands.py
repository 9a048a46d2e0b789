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
_TIMEOUT = timedelta(minutes=1)
_MOST_CHARACTERS = 100_000


def expand_slash_command(message: str, request: RunRequest, cancel: CancelToken) -> tuple[str, str] | None:
    """Return the name and the expanded text of the slash command that a message starts with, if any."""
    if not (typed := slash_in(message)) or not (command := request.assets.catalogue.command(typed.name)):
        return None
    given = typed.argument
    words = given.split()
    with suppress(ValueError):
        words = shlex.split(given)
    values = {"ARGUMENTS": given} | {str(number): word for number, word in enumerate(words, 1)}
    text = _filled(command.body, values, lambda script: _run_shell_block(script, values, request, cancel))
    if command.name in request.assets.catalogue.skills:
        text = f"Its files are in {command.file.parent}.\n\n{text}"
    return command.name, text


def _filled(template: str, values: dict[str, str], run: Callable[[str], str]) -> str:
    """Fill in a template's arguments and shell blocks.

    This is one pass, so that nothing typed and nothing printed is ever taken for a shell block.
    """
    return _PARTS.sub(
        lambda part: values.get(part["argument"], "") if part["argument"] else run(part["shell"] or part["fenced"]),
        template,
    )


def _run_shell_block(script: str, values: dict[str, str], request: RunRequest, cancel: CancelToken) -> str:
    """Run a shell block, and return its output. The arguments reach the shell as variables, never as its text."""
    if request.mode == "plan" and not request.sandbox:
        raise Refused(
            "In plan mode, a command's shell blocks run only in a sandbox. Give the agent one, or turn /plan off."
        )
    words = shlex.join(word for name, word in values.items() if name.isdecimal())
    given = f"ARGUMENTS={shlex.quote(values['ARGUMENTS'])}; set -- {words}\n{script}".replace("\0", "")
    printed, ended = run_script(request, cancel, given, _TIMEOUT)
    failure = "" if ended.succeeded else f"\n[`{script}` failed: {ended.stderr or ended.how}, {ended.code}]"
    if len(printed) > _MOST_CHARACTERS:
        printed = printed[:_MOST_CHARACTERS].rpartition(" ")[0]  # between words: half a secret would not be masked
    return printed + failure
