"""Copying files into the instance, and none over the operator's own."""

import shutil
from collections.abc import Iterator, Mapping
from hashlib import file_digest, sha256
from pathlib import Path

from fleetlog.actors.instance.atomic import replacing
from fleetlog.actors.instance.seed import template
from fleetlog.actors.instance.vault import is_a_name, read_note
from fleetlog.actors.operations.migrate.migration import Migration
from fleetlog.events.errors import Refused

# Syncthing's own, which belong to the folder that it shares.
_PASSED_OVER = {".stfolder", ".stversions", ".DS_Store"}


def files_in(move: Migration, folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        move.report.damaged.append(f"Cannot read {folder}: {error.strerror}. Mend that, and run this again.")
        return
    for entry in (entry for entry in entries if entry.name not in _PASSED_OVER):
        if entry.is_symlink() and not (entry.is_file() and entry.resolve().is_relative_to(move.source)):
            move.leave_out(f"{entry} is a link. Copy what it leads to, if agents need that.")
        elif entry.name == ".git":
            move.leave_out(f"{entry} is git's history. Copy it, to go on with that repository.")
        elif entry.is_dir():
            yield from files_in(move, entry)
        elif entry.is_file() and is_a_name(entry.name):
            yield entry
        else:
            move.leave_out(f"{entry} is not a plain file with a printable name.")


def carry_files(move: Migration, files: Mapping[str, Path], noun: str) -> None:
    """`files` are under their paths in the instance."""
    keys = []
    for path, file in files.items():
        try:
            if not move.brought(path, version := _version(file)) and _carry(move, path, file, version, noun):
                keys.append(move.key(path, version))
        except OSError as error:
            move.report.damaged.append(f"Cannot copy {file}: {error.strerror}. Mend that, and run this again.")
    move.remember(keys)


def _carry(move: Migration, path: str, file: Path, version: str, noun: str) -> bool:
    target = move.caller.instance.root / path
    current = _version(target) if target.exists() else None
    if current == version:
        return True
    if current and current not in _seeds(target) and not move.brought(path, current, from_here=True):
        move.leave_out(f"{file} differs from {path}, which stays as it is. Merge them in an editor.")
        return False
    if file.suffix == ".md":
        try:
            read_note(file.parent, file.name)
        except Refused as refusal:
            move.advise(f"{path} is copied, but agents cannot use it yet. {refusal}")
    if move.adds(noun):
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            shutil.copyfile(file, draft)
    return True


def _seeds(target: Path) -> set[str]:
    """What `init` and `agent create` write, which nobody would miss."""
    texts = ("", template("handbook.md"), template("soul.md", name=target.parent.name))
    return {sha256(text.encode()).hexdigest() for text in texts}


def _version(file: Path) -> str:
    with file.open("rb") as opened:
        return file_digest(opened, "sha256").hexdigest()
