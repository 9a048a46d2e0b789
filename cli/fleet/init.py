"""The `init` command."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.budget.status import describe_billed_caps
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.agents import create_agent
from fleetlog.actors.operations.fleet.creation import FIRST_AGENT, HOW_TO_GET_A_RUNNER, create_instance, usable_backend
from fleetlog.actors.operations.fleet.settings import set_setting
from fleetlog.cli import context
from fleetlog.cli.output import note, say, warn
from fleetlog.events.errors import Refused
from fleetlog.events.runners import QUOTA_REPORTERS

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path | None, typer.Option("--dir", help="Where the instance goes.")] = None,
    non_interactive: Annotated[bool, typer.Option("--non-interactive", help="Ask nothing, and add no agent.")] = False,
) -> None:
    """Create an instance, or add what one lacks, and connect Telegram. Nothing is overwritten."""
    found = context.instance()
    instance = Instance(folder) if folder else found
    context.chosen_root = instance.root
    if create_instance(instance):
        say(f"Created an instance in {instance.root}.")
    else:
        say(f"There is an instance already in {instance.root}.")
    with context.as_caller() as caller:
        if not non_interactive and sys.stdin.isatty():
            _wizard(caller)
        if instance.root != found.root:
            note(
                f"Commands find it from inside that folder, or: export FLEETLOG_ROOT={shlex.quote(str(instance.root))}"
            )
        if caps := describe_billed_caps(caller.settings):
            note(caps)
        note(f"Next: {'' if caller.settings.agents else '`fleetlog agent create NAME`, then '}`fleetlog up`.")


def _wizard(caller: Caller) -> None:
    from fleetlog.actors.doctor.programs import check_programs
    from fleetlog.cli.fleet.telegram_wizard import connect_telegram

    for program, state in check_programs():
        note(f"  {program:<9} {state}")
    if not caller.settings.agents:
        _first_agent(caller)
    _offer_poll(caller)
    _offer_import(caller)
    connect_telegram(caller)


def _offer_poll(caller: Caller) -> None:
    settings = caller.settings
    if settings.budget.poll or not any(each.runner in QUOTA_REPORTERS for each in settings.agents.values()):
        return
    note(
        "On a subscription, background work yields to your own use sooner if Fleetlog reads your quota between runs."
        " That calls no model. For Claude it asks an undocumented endpoint with your login."
    )
    if typer.confirm("Read it every 5 minutes?", default=False, err=True):
        set_setting(caller, "budget.poll", "5m")


def _offer_import(caller: Caller) -> None:
    from fleetlog.actors.operations.transcripts.importing import history_folders, sources_in
    from fleetlog.cli.transcripts.importing import print_report, run_import

    folders = history_folders(None)
    if caller.settings.transcripts.follow or not (found := sources_in(folders)):
        return
    note(
        f"Your own history of {' and '.join(found)} can be kept, searched and priced here, in private."
        " To leave a project out, say no, and run `fleetlog transcripts import --exclude DIR`."
    )
    if typer.confirm("Import it?", default=False, err=True):
        print_report(caller, run_import(caller, folders, follows=True))


def _first_agent(caller: Caller) -> None:
    if not (found := usable_backend(caller)):
        note(HOW_TO_GET_A_RUNNER)
        return
    backend_name = found.model or found.runner
    while True:
        try:
            name = typer.prompt(f"Name of the first agent, which runs on {backend_name}", default=FIRST_AGENT, err=True)
            context.report_new_agent(caller, create_agent(caller, name, asdict(found)))
            return
        except Refused as refusal:
            warn(str(refusal))
