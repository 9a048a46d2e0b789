"""The Markdown files of the vault."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath

from fleetlog.actors.host.locks import locked
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.text_files import read_text_file
from fleetlog.events.errors import Refused
from fleetlog.events.vault import IN_VAULT

_SUFFIXES = (".md", ".txt")
# The losing copy, as Syncthing names it, and as Dropbox, Nextcloud and Obsidian Sync do.
_CONFLICT = re.compile(r"\.sync-conflict-\d|\([^/]*conflicted copy", re.IGNORECASE)


def read_note(root: Path, path: str) -> str | None:
    """Return a note's text with plain line ends, or None if there is no such file."""
    return read_text_file(root / path, path)


def layer_file(root: Path, layer: Sequence[str]) -> str:
    """Return the first of a prompt layer's files that exists or, if none does, the one to create."""
    return next((path for path in layer if (root / path).exists()), layer[0])


def note_path(instance: Instance, typed: str) -> str:
    """Resolve a note's path, and return it relative to the instance. Raises Refused if it is no note in the vault."""
    spelled = typed.strip().replace("\\", "/")
    parts = PurePosixPath(spelled).parts
    if (
        not parts
        or spelled.startswith(("/", "~"))
        or ".." in parts
        or not is_printable_name(spelled)
        or len(spelled) > 500
    ):
        raise Refused(f"{typed[:100]!r} is not a path inside the vault. Give one such as Agents/ada/memory.md.")
    root = instance.vault.resolve()
    if len(parts) > 1 and parts[0] == instance.vault.name and not (root / parts[0]).is_dir():
        parts = parts[1:]
    file = Path(os.path.realpath(root.joinpath(*parts)))
    if not file.is_relative_to(root):
        raise Refused(f"{spelled} is a link that leads out of the vault. Copy the note into the vault instead.")
    path = file.relative_to(root)
    if any(part.startswith(".") for part in path.parts) or path.suffix.lower() not in _SUFFIXES:
        raise Refused(f"{spelled} is not a note. A note ends in .md or .txt, and is in no hidden folder.")
    if _CONFLICT.search(path.name):
        raise Refused(f"{spelled} is a conflict file that a sync left. Use the note itself.")
    if any(folder.suffix.lower() in _SUFFIXES and not (root / folder).is_dir() for folder in path.parents):
        raise Refused(f"{spelled} would make a folder of a note's name. Put it beside that note.")
    return IN_VAULT + path.as_posix()


def is_printable_name(text: str) -> bool:
    """Say whether a file's name has no control character, and no byte that is not UTF-8."""
    return not re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text)


def leads_into(instance: Instance, path: str, place: str) -> bool:
    """Say whether a note is at or under a path of the instance. Links are followed, and case is ignored."""
    note, real = (os.path.realpath(instance.root / each).casefold() for each in (path, place))
    return Path(note).is_relative_to(real)


def stamp(file: str | Path) -> str | None:
    """Return a file's size and change time, which tell that it was edited. None if it is missing."""
    with suppress(OSError):
        found = os.stat(file)  # noqa: PTH116 - every run calls this, and making a Path costs more
        return f"{found.st_size}:{found.st_ctime_ns}"
    return None


def scan(instance: Instance) -> list[str]:
    """Return the path of every note, relative to the instance."""
    return [path for path in _files(instance) if not _CONFLICT.search(path)]


def conflicts(instance: Instance) -> list[str]:
    """Return the conflict copies that a sync has left in the vault."""
    return sorted(filter(_CONFLICT.search, _files(instance)))


def _files(instance: Instance) -> list[str]:
    """List the notes and their conflict copies, without following links."""
    found = []
    folders = [(str(instance.vault), IN_VAULT)]
    for folder, prefix in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or not is_printable_name(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, f"{prefix}{entry.name}/"))
                elif entry.is_file(follow_symlinks=False) and entry.name.lower().endswith(_SUFFIXES):
                    found.append(prefix + entry.name)
    return found


def write_lock(instance: Instance) -> AbstractContextManager[None]:
    """Lock the vault. Hold this from a write to its append, so that nobody takes the write for an outside edit."""
    return locked(instance.data / "vault.lock")
