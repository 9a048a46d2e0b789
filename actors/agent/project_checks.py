"""Running a project's tests or lint. That is code which an agent wrote, so it runs in that agent's sandbox."""

import re
from pathlib import Path

from fleetlog.actors.agent.runners.program import run_script
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.host.project_commands import lint_command, test_command
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import EventLog, read_string
from fleetlog.events.text import Text
from fleetlog.events.workflows import Check, ProjectCheckFinished

_KEPT_CHARACTERS = 8000  # from the end of the output


def run_check(
    name: Check, given: Text | None, project: Path, log: EventLog, request: RunRequest, cancel: CancelToken
) -> ProjectCheckFinished | None:
    """Run a project's tests or lint, and return the result.

    None if it has no such command. Unless one is given, it is looked for in the operator's checkout first, where no
    task can remove it.
    """
    detect = test_command if name == "test" else lint_command
    command = read_string(log, given) if given else detect(project) or detect(request.workdir)
    if not command:
        return None
    printed, ended = run_script(request, cancel, command, request.timeout)
    if cancel.reason:
        raise Refused(cancel.reason[1])
    passed = ended.succeeded
    ending = "" if passed else f"\n[{ended.stderr or ended.how}, {ended.code}]"
    output = _tail(printed) + ending
    return ProjectCheckFinished(
        run=request.run, name=name, command=Text.of(command), passed=passed, output=Text.of(output)
    )


def _tail(printed: str) -> str:
    """Return the end of an output, cut between words, since half of a secret would not be masked."""
    return printed if len(printed) <= _KEPT_CHARACTERS else re.sub(r"^\S*", "…", printed[-_KEPT_CHARACTERS:])
