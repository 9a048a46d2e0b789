"""Checks whether the programs that agents rely on are installed and logged in."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from fleetlog.actors.agent.runners.registry import RUNNERS


def check_programs() -> Iterator[tuple[str, str]]:
    """Yield each agent CLI, and then gh, with its state."""
    for name, runner in RUNNERS.items():
        if install := runner.traits.install_command:
            commands = (runner.login.status_command, runner.login.login_command) if runner.login else ()
            yield name, _state(name, install, *commands)
    yield "gh", _state("gh", "agents need it for GitHub", "gh auth status", "gh auth login")


def _state(program: str, if_missing: str, status_command: str | None = None, login_command: str | None = None) -> str:
    if not shutil.which(program):
        return f"not installed ({if_missing})"
    if not status_command:
        return "installed"
    return "ready" if _succeeds(status_command) else f"not logged in ({login_command})"


def _succeeds(command: str) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        return not subprocess.run(command.split(), stdin=subprocess.DEVNULL, capture_output=True, timeout=20).returncode
    return False
