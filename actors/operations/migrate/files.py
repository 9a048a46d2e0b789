"""Copying files into the instance, and none over the operator's own."""

import shutil
from collections.abc import Iterator, Mapping
from hashlib import file_digest, sha256
from pathlib import Path

from fleetlog.actors.instance.atomic import replacing
from fleetlog.actors.instance.seed import template
from fleetlog.actors.instance.vault import is_printable_name, read_note
from fleetlog.actors.operations.migrate.migration import DataImport
from fleetlog.events.errors import Refused

# Syncthing's own, which belong to the folder that it shares.
_IGNORED = {".stfolder", ".stversions", ".DS_Store"}


def files_in(migration: DataImport, folder: Path) -> Iterator[Path]:
    """Yield the plain files under a folder, and report whatever else is there."""
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        migration.report.damaged.append(f"Cannot read {folder}: {error.strerror}. Fix that, and run this again.")
        return
    for entry in (entry for entry in entries if entry.name not in _IGNORED):
        if entry.is_symlink() and not (entry.is_file() and entry.resolve().is_relative_to(migration.source)):
            migration.leave_out(f"{entry} is a link. Copy what it leads to, if agents need that.")
        elif entry.name == ".git":
            migration.leave_out(f"{entry} is git's history. Copy it, to go on with that repository.")
        elif entry.is_dir():
            yield from files_in(migration, entry)
        elif entry.is_file() and is_printable_name(entry.name):
            yield entry
        else:
            migration.leave_out(f"{entry} is not a plain file with a printable name.")


def import_files(migration: DataImport, files: Mapping[str, Path], noun: str) -> None:
    """Copy files, given by their paths in the instance. The report counts them under `noun`."""
    keys = []
    for path, file in files.items():
        try:
            version = _version(file)
            if not migration.was_imported(path, version) and _import_file(migration, path, file, version, noun):
                keys.append(migration.key(path, version))
        except OSError as error:
            migration.report.damaged.append(f"Cannot copy {file}: {error.strerror}. Fix that, and run this again.")
    migration.remember(keys)


def _import_file(migration: DataImport, path: str, file: Path, version: str, noun: str) -> bool:
    target = migration.caller.instance.root / path
    current = _version(target) if target.exists() else None
    if current == version:
        return True
    if current and current not in _seeds(target) and not migration.was_imported(path, current, from_here=True):
        migration.leave_out(f"{file} differs from {path}, which stays as it is. Merge them in an editor.")
        return False
    if file.suffix == ".md":
        try:
            read_note(file.parent, file.name)
        except Refused as refusal:
            migration.advise(f"{path} is copied, but agents cannot use it yet. {refusal}")
    if migration.adds(noun):
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            shutil.copyfile(file, draft)
    return True


def _seeds(target: Path) -> set[str]:
    """Return the hashes of what `init` and `agent create` write, which an import may overwrite."""
    texts = ("", template("handbook.md"), template("soul.md", name=target.parent.name))
    return {sha256(text.encode()).hexdigest() for text in texts}


def _version(file: Path) -> str:
    with file.open("rb") as opened:
        return file_digest(opened, "sha256").hexdigest()
