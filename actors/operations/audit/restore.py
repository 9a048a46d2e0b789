"""Restoring a backup. It is unpacked and checked beside its folder, and moved in only when it is whole."""

import os
import shutil
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from fleetlog.actors.instance.folder import GENERATED, Instance
from fleetlog.actors.instance.seed import seed_instance
from fleetlog.actors.instance.vault import stamp
from fleetlog.actors.operations.audit.backup_files import LOG, BackupManifest, open_backup
from fleetlog.actors.operations.audit.held_items import open_items
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.operations.runs.receipts import end_of_cut_off_run
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.control import FleetRestored
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.masking import MASK
from fleetlog.events.log.protocol import AppendRequest, read_string, record_at
from fleetlog.events.log.verify import verify
from fleetlog.events.oauth import OAuthClientRevoked, OAuthEnrollmentSet
from fleetlog.events.rules.access.clients import OAuthClientsState
from fleetlog.events.rules.chat.inbox import Inbox, Job
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.fleet import control
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.scheduling import jobs, spending, workflow_endings
from fleetlog.events.runs import RunStarted
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.telegram import AnnouncementsToggled
from fleetlog.events.vault import VaultFileRecorded


def restore(source: Path, instance: Instance) -> BackupManifest:
    """Restore a backup into an empty folder, as a paused fleet."""
    root = instance.root
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise Refused(f"{root} is not an empty folder. Give --dir a new one.")
    nearest = next(folder for folder in (root, *root.parents) if folder.exists())
    with TemporaryDirectory(dir=nearest, prefix=".fleetlog-") as scratch:
        staged = Instance(Path(scratch))
        manifest = _unpack(source.expanduser(), staged)
        with SqliteEventLog(staged.log_file) as log:
            if (checked := verify(log, manifest.head)).fault:
                raise Refused(f"The log in {source} is damaged. {checked.fault} Nothing was written. Use another.")
            log.database.connection.pragma("journal_mode", "wal")
            hold_open_work(log, manifest.root, "The run was open when the backup was made.")
            revoke_clients(log)
        seed_instance(staged, "UTC")
        staged.last_root_file.write_bytes(os.fsencode(manifest.root))
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        # fleet.toml is last, since it makes the folder an instance.
        for entry in sorted(staged.root.iterdir(), key=lambda entry: entry == staged.settings_file):
            entry.rename(root / entry.name)
    instance.make_private()
    _keep_masks(instance)
    return manifest


def _keep_masks(instance: Instance) -> None:
    """Record the new stamps of redacted notes.

    A note whose file has another stamp, as every restored file has, would be read again without its masks.
    """
    with SqliteEventLog(instance.log_file) as log:
        masked = {
            path: text for path, text in fold(log, PromptFilesState()).texts.items() if MASK in read_string(log, text)
        }
        stamps = {path: stamp(instance.root / path) for path in masked}
        events = [VaultFileRecorded(path=path, text=masked[path], stamp=new) for path, new in stamps.items() if new]
        log.append(AppendRequest(events, OPERATOR))


def _unpack(source: Path, staged: Instance) -> BackupManifest:
    with open_backup(source) as (archive, manifest):
        for name in manifest.files:
            parts = PurePosixPath(name).parts
            if name != LOG and (not parts or parts[0] in ("/", *GENERATED) or ".." in parts):
                raise ValueError(f"it names {name[:80]!r}")
        members = [archive.getinfo(name) for name in dict.fromkeys((LOG, "fleet.toml", *manifest.files))]
        if (size := sum(member.file_size for member in members)) > shutil.disk_usage(staged.root).free:
            raise Refused(f"The backup unpacks to {size // 2**20:,} MiB, more than the disk has. Free some space.")
        staged.data.mkdir(mode=0o700)
        for member in members:
            mode = member.external_attr >> 16 & 0o777
            Path(archive.extract(member, staged.root)).chmod(mode | (0o700 if member.is_dir() else 0o400))
    staged.log_file.chmod(0o600)
    return manifest


def revoke_clients(log: SqliteEventLog) -> None:
    """Revoke every client, for a log that may lack a revocation."""
    revoked = [OAuthClientRevoked(client=client) for client in fold(log, OAuthClientsState()).clients]
    log.append(AppendRequest([OAuthEnrollmentSet(until=None), *revoked], OPERATOR))


def hold_open_work(log: SqliteEventLog, earlier_root: str, reason: str) -> None:
    """End the open runs, hold what is unsent and pause the fleet, for a log that may lack how that work went on."""
    folds = StateTracker(log)
    scheduler = fold_scheduler_state(folds)
    outbox = folds.add(Outbox())
    for agent in (*sorted(scheduler.settings_state.ever), SCRIPTS):
        for work in [work for work in folds.add(Inbox(agent)).work if work.run]:
            finished = replace(end_of_cut_off_run(log, agent, str(work.run), reason), drained=True)
            job = work.assigned if isinstance(work, Job) else None
            start = record_at(log, work.started or 0)
            assert start and isinstance(start.event, RunStarted)  # noqa: PT018
            ending = [*spending.settle(scheduler, start.event, finished, None, log.clock()), finished]
            ending += jobs.settle(scheduler, job, finished, (), log.clock()) if job else []
            ending += workflow_endings.handle_orphans(scheduler, finished)
            folds.decide(ending.copy, OPERATOR, work.started)
    events: list[Event] = [
        FleetRestored(root=earlier_root, held=tuple(item.seq for item in open_items(folds))),
        *control.pause(scheduler.control),
        *([] if outbox.announced is None else [AnnouncementsToggled(wanted=True)]),
    ]
    folds.decide(events.copy, OPERATOR)
