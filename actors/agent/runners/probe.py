"""Questions that `doctor` puts to an installed agent CLI. None calls a model."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

_TIMEOUT_S = 60


class InstalledAgentCli(Struct, frozen=True, kw_only=True):
    """An agent CLI that is known to start, as one agent would run it."""

    program: str
    version: str
    model: str | None
    env: Mapping[str, str]
    settings: Mapping[str, Any]  # the CLI's own, from the layers

    @property
    def summary(self) -> str:
        return f"{self.version}, with {self.model or 'its default model'}"

    def ask(self, *arguments: str) -> str | None:
        """Run the CLI with these arguments, and return its output, or None if it fails."""
        return output_of([self.program, *arguments], self.env)


def output_of(argv: Sequence[str], env: Mapping[str, str]) -> str | None:
    """Return what a command prints, or None if it fails."""
    try:
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S, cwd="/")
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout.decode(errors="replace")
