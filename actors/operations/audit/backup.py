"""A backup: a zip of the log as of one moment, the settings and the vault."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import msgspec
from msgspec import Struct

from fleetlog.actors.instance.atomic import replacing
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.vault import is_printable_name
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.verify import verify
from fleetlog.events.release import RELEASE

MANIFEST, LOG = "fleetlog-backup.json", "data/log.db"
FILES = ("fleet.toml", ".gitignore", "CLAUDE.md", "CLAUDE.local.md", ".env")
FOLDERS = ("vault", "agents")


class BackupManifest(Struct, frozen=True, kw_only=True):
    """The description of a backup, which is stored in it."""

    format: int  # of the log in it
    release: str
    time: datetime
    root: str
    events: int
    head: str  # the hash of the last event
    files: list[str]
    left_out: list[str]  # links, and whatever else is no plain file


def back_up(caller: Caller, target: Path, *, with_env: bool) -> BackupManifest:
    caller.must_be_operator("make a backup")
    instance = caller.instance
    target = target.expanduser().resolve()
    if target.is_dir() or (target.exists() and target.stat().st_size and not _is_backup(target)):
        raise Refused(f"{target} is there, and is no backup. Name a new file, such as fleet.zip.")
    if instance.is_in_data_or_vault(target):
        raise Refused("A backup cannot be inside what it backs up. Put it outside vault/ and data/.")
    caller.recorder.record_notes()
    with replacing(target) as draft, TemporaryDirectory(dir=target.parent, prefix=".fleetlog-") as scratch:
        copy = Path(scratch, "log.db")
        caller.log.database.copy_to(copy)
        with SqliteEventLog(copy) as log:
            if (checked := verify(log)).fault:
                raise Refused(f"No backup was made, since the log does not verify. {checked.fault}")
            log_format = log.database.format
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.write(copy, LOG)
            left_out = []
            for name in _names(instance, with_env):
                if not _try_add(archive, instance, name):
                    left_out.append(name.encode(errors="replace").decode())
            manifest = BackupManifest(
                format=log_format,
                release=RELEASE,
                time=caller.now(),
                root=str(instance.root).encode(errors="replace").decode(),
                events=checked.events,
                head=checked.head,
                files=archive.namelist(),
                left_out=left_out,
            )
            archive.writestr(MANIFEST, msgspec.json.encode(manifest))
    return manifest


def _names(instance: Instance, with_env: bool) -> Iterator[str]:
    yield from (name for name in FILES if (instance.root / name).exists() and (with_env or name != ".env"))
    for top in FOLDERS:
        for folder, folders, files in os.walk(instance.root / top):
            yield from (str(Path(folder, name).relative_to(instance.root)) for name in sorted(folders + files))


def _try_add(archive: ZipFile, instance: Instance, name: str) -> bool:
    file = instance.root / name
    if (
        (file.is_symlink() and name not in FILES)
        or not is_printable_name(name)
        or not (file.is_file() or file.is_dir())
    ):
        return False
    with suppress(FileNotFoundError):  # an editor's draft
        archive.write(file, name)
    return True


def _is_backup(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return MANIFEST in archive.namelist()
