"""Whether the programs that agents rely on are there, and logged in."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from fleetlog.events.settings import RUNNER_PACKAGES

# The command that tells whether it is logged in, and the one that logs it in.
LOGINS = {
    "claude": ("claude auth status", "claude auth login"),
    "codex": ("codex login status", "codex login"),
    "gh": ("gh auth status", "gh auth login"),
}


def check_programs() -> Iterator[tuple[str, str]]:
    """Each program with its state."""
    for name in (*RUNNER_PACKAGES, "gh"):
        if not shutil.which(name):
            package = RUNNER_PACKAGES.get(name)
            yield name, f"not installed ({f'npm install -g {package}' if package else 'agents need it for GitHub'})"
        elif name in LOGINS and not _succeeds(LOGINS[name][0]):
            yield name, f"not logged in ({LOGINS[name][1]})"
        else:
            yield name, "ready" if name in LOGINS else "installed"


def _succeeds(command: str) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        return not subprocess.run(command.split(), stdin=subprocess.DEVNULL, capture_output=True, timeout=20).returncode
    return False
