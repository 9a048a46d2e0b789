"""A cycle's entry in CHANGELOG.md."""

import os
import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from fleetlog.actors.host.sandbox.path_policy import open_regular_file
from fleetlog.events.text import excerpt

CHANGELOG = "CHANGELOG.md"


def write_changelog(folder: Path, version: str | None, today: date, titles: Sequence[str]) -> str:
    """Add an entry above the latest release, with the file's own line ends. Returns the entry."""
    heading = f"## {version} - {today}" if version else f"## {today}"
    entry = "\n".join([heading, "", *(f"- {excerpt(title, 300)}" for title in titles)])
    file = next(
        (each for each in folder.resolve().iterdir() if each.name.lower() == CHANGELOG.lower()),
        folder.resolve() / CHANGELOG,
    )
    old = b"# Changelog\n"
    if os.path.lexists(file):
        with open_regular_file(file) as source:
            old = source.read()
    end = b"\r\n" if b"\r\n" in old else b"\n"
    latest = re.search(rb"^## (?!\[?unreleased)", old, re.MULTILINE | re.IGNORECASE)
    at = latest.start() if latest else len(old)
    parts = (old[:at].rstrip(), entry.encode().replace(b"\n", end), old[at:].rstrip())
    with open_regular_file(file, writes=True) as sink:
        sink.write((end * 2).join(filter(None, parts)) + end)
    return entry
