"""A golden file: the lines of one surface, of which those that no release has had yet are marked."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.surface.listing import REQUIRED

FOLDER = Path(__file__).parent
UNRELEASED = "  # unreleased"


def _name(line):
    return line.partition(": ")[0]


@dataclass
class Golden:
    """The lines of one golden file, released and unreleased."""

    released: set[str]
    unreleased: set[str]

    @classmethod
    def read(cls, surface):
        lines = (FOLDER / f"{surface}.txt").read_text(encoding="utf-8").splitlines()
        marked = {line for line in lines if line.endswith(UNRELEASED)}
        return cls(set(lines) - marked, {line.removesuffix(UNRELEASED) for line in marked})

    def write(self, surface):
        lines = sorted(self.released | self.unreleased, key=lambda line: (_name(line), ": may be " in line, line))
        text = "".join(f"{line}{UNRELEASED * (line in self.unreleased)}\n" for line in lines)
        (FOLDER / f"{surface}.txt").write_text(text, encoding="utf-8")

    def updated(self, lines):
        return Golden(lines & self.released, lines - self.released)

    def breaks(self, lines):
        """List what would break users: a released line that is gone, or a new required part of something released."""
        names = set(map(_name, self.released))
        demanded = {
            line
            for line in lines - self.released - self.unreleased
            if line.endswith(REQUIRED) and re.sub(r"( (query|header))?[. ][^. ]+$", "", _name(line)) in names
        }
        return [
            *(f"removed or changed: {line}" for line in sorted(self.released - lines)),
            *(f"newly required: {line}" for line in sorted(demanded)),
        ]
