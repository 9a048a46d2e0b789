"""Who asks for an operation."""

from dataclasses import dataclass
from pathlib import Path

OPERATOR = "operator"


@dataclass(frozen=True)
class Principal:
    """The identity behind a call: an agent's run, a person away from the terminal or, with neither, the operator."""

    agent: str | None = None
    run: str | None = None
    person: str | None = None  # such as "telegram/42" or "client/abc"
    cwd: Path | None = None  # of a client on this machine

    @property
    def name(self) -> str:
        """The name under which its events are recorded."""
        return f"agent/{self.agent}" if self.agent else self.person or OPERATOR
