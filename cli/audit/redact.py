"""The `audit redact` command."""

import sys
from typing import Annotated

import typer

from fleetlog.actors.operations.audit import redaction
from fleetlog.cli.arguments import Yes, text_or_stdin
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import escape_controls, note, say, warn
from fleetlog.cli.progress import progress
from fleetlog.events.errors import Refused
from fleetlog.events.quantities import counted
from fleetlog.events.text import first_few

commands = typer.Typer()

_LISTED = 12
_OUT_OF_REACH = (
    "This cannot reach other backups and exports, the vault's files, work directories, the agent CLIs' own files,"
    " Telegram, Linear, GitHub or a model's provider. If it is a credential, revoke it."
)


@commands.command()
def redact(
    seq: Annotated[int | None, typer.Argument(min=1, max=2**62, help="The event whose texts are to go.")] = None,
    secret: Annotated[bool, typer.Option("--secret", help="Every text that has a secret, read from stdin.")] = False,
    copies: Annotated[bool, typer.Option(help="With SEQ, also the texts that quote it whole.")] = True,
    yes: Yes = False,
) -> None:
    """Erase texts for good. The log records that it did, and its chain still verifies."""
    if secret == (seq is not None):
        raise typer.BadParameter("Give either a SEQ or --secret. A secret is read from standard input.")
    with as_caller(despite_broken_settings=True) as caller:
        if seq:
            found = redaction.plan_for_event(caller, seq, copies=copies)
        else:
            typed = typer.prompt("The secret", hide_input=True, err=True) if sys.stdin.isatty() else text_or_stdin("-")
            found = redaction.plan_for_secret(caller, typed)
        events = first_few([f"{number} ({kind})" for number, kind in found.events.items()], _LISTED)
        if found.rows:
            note(f"{counted(len(found.rows), 'text')}, in the events {events}.")
        else:
            note("The log has no such text.")
        _warn_of_side_effects(found)
        if found.rows and not yes and not (sys.stdin.isatty() and typer.confirm("Erase them for good?", err=True)):
            raise Refused("Nothing was erased. Pass --yes to erase them.")
        with progress() as on_progress:
            done = redaction.redact(caller, found, on_progress)
    say(f"Erased {counted(len(found.rows), 'text')}, and wrote the log's file and the views anew.")
    if done.replaced_backups:
        say(f"Replaced {counted(done.replaced_backups, 'daily backup')} with a new one.")
    say(escape_controls(_OUT_OF_REACH))
    if done.backup_problem:
        warn(f"The daily backups were not replaced. {done.backup_problem} Then run this again.")
    if done.other_copies:
        warn(f"These copies of the log are from before, and may have it: {', '.join(map(str, done.other_copies))}.")
    if done.leftovers:
        warn(f"It is still in {', '.join(map(str, done.leftovers))}.")


def _warn_of_side_effects(found: redaction.RedactionPlan) -> None:
    if found.tasks:
        note(f"These tasks are parked with it, until you rewrite and release them: {', '.join(found.tasks)}.")
    if found.messages:
        note(f"These messages are closed with it, unanswered: {', '.join(map(str, found.messages))}.")
    for path in found.notes:
        warn(f"The file {path} has it. Take it out, or the file's next change is recorded with it.")
    if found.in_facts:
        events = ", ".join(map(str, found.in_facts[:_LISTED]))
        warn(f"It is also a name or a setting, and not a text, in the events {events}. That cannot be erased.")
