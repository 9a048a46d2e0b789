"""The `update` command."""

import shlex
import subprocess
from typing import Annotated

import typer

from fleetlog.actors.host.installation import planned_upgrade
from fleetlog.actors.operations.audit.backup import back_up
from fleetlog.actors.operations.fleet import lifecycle
from fleetlog.actors.operations.fleet.service import running_service
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import escape_controls, fail, note, say
from fleetlog.events.release import RELEASE

app = typer.Typer()
_BACKUPS_KEPT = 3
_OWN_BACKUPS = f"{'[0-9]' * 8}-{'[0-9]' * 6}-[0-9]*.zip"  # and none that the operator has put beside them


@app.command()
def update(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the commands.")] = False) -> None:
    """Back up, upgrade Fleetlog from where it was installed, and start the fleet again if it was up."""
    upgrade = planned_upgrade()
    if dry_run:
        say(escape_controls("\n".join(map(shlex.join, upgrade.commands))))
        return
    with as_caller() as caller:
        caller.must_be_operator("update Fleetlog")
        folder = caller.instance.backups
        folder.mkdir(mode=0o700, exist_ok=True)
        backup = folder / f"{caller.now():%Y%m%d-%H%M%S}-{RELEASE}.zip"
        back_up(caller, backup, with_env=False)
        for old in sorted(folder.glob(_OWN_BACKUPS))[:-_BACKUPS_KEPT]:
            old.unlink()
        note(escape_controls(f"Backed up to {backup}. Upgrading from {upgrade.source}."))
        service = running_service(caller.instance)
        command = caller.instance.command
        # Its actors load code as they go, so none may run while the files change.
        was_running = lifecycle.shut_down(caller)
    try:
        upgrade.run()
    finally:
        if service:
            service.start()
        started = subprocess.run(
            [*command, "up", "--detach"] if was_running and not service else [*command, "--version"],
            stdout=subprocess.DEVNULL,
        )
    if started.returncode:
        fail(f"The new version does not start. Install {RELEASE} again; `fleetlog restore` reads {backup}.")
    now = subprocess.run([*command, "--version"], capture_output=True, text=True).stdout.split()[-1]
    say(f"Fleetlog is now {now} (was {RELEASE})." if now != RELEASE else f"Fleetlog is {now}, the latest from there.")
