"""A project's own instructions for agents."""

import os
from pathlib import Path

from fleetlog.actors.host.git import repository_around
from fleetlog.actors.instance.vault import read_note

_NAMES = ("AGENTS.md", "AFK.md")
_READ_AGENTS_MD = ("codex", "opencode")  # by themselves


def read_guide(workdir: Path, runner: str) -> str | None:
    """Those of the repository's top and of the work directory. A link that leads out of its folder is passed over."""
    top, found = repository_around(workdir) or workdir, dict[Path, str]()
    for folder in dict.fromkeys((top, workdir)):
        for name in _NAMES[runner in _READ_AGENTS_MD :]:
            if (folder / name).is_file() and (real := (folder / name).resolve()).is_relative_to(
                os.path.realpath(folder)
            ):
                found[real] = (read_note(folder, str(real)) or "").strip()
    return "\n\n".join(filter(None, found.values())) or None
