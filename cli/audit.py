"""`audit verify` and `audit head`."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from fleetlog.actors.operations.history import chain_head, verify_log
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import counted, print_json, say
from fleetlog.cli.progress import progress
from fleetlog.events.errors import Refused

app = typer.Typer()
audit = typer.Typer(help="Check that the log holds what was appended.", no_args_is_help=True)
app.add_typer(audit, name="audit")


@audit.command()
def verify(
    head: Annotated[str | None, typer.Option(metavar="HASH", help="A hash noted earlier, which must be there.")] = None,
    output: Format = "text",
) -> None:
    """Check every event against the hash chain, and every text against its digest."""
    with as_caller(despite_broken_settings=True) as caller, progress("Verifying") as on_progress:
        found = verify_log(caller, head, on_progress)
    if output == "json":
        print_json({"ok": not found.fault, **asdict(found)})
    if found.fault:
        raise Refused(f"{found.fault} Compare the log with a backup.")
    if output == "text":
        erased = f", {counted(found.erased_texts, 'text')} erased" if found.erased_texts else ""
        say(f"The chain verifies: {counted(found.events, 'event')}{erased}. Head {found.head}")


@audit.command()
def head(output: Format = "text") -> None:
    """Print the last event's hash. Kept elsewhere, it later proves that nothing up to here was rewritten."""
    with as_caller(despite_broken_settings=True) as caller:
        seq, digest = chain_head(caller)
    if output == "json":
        print_json({"seq": seq, "head": digest})
    else:
        say(digest)
