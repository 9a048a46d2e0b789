"""The `prune` command."""

from typing import Annotated

import typer

from fleetlog.actors.operations.changes import pruning
from fleetlog.cli.arguments import Format, Yes, must_confirm
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import fail, note, one_line, print_json, print_table, say
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.text import format_size

app = typer.Typer()


@app.command()
def prune(
    before: Annotated[str | None, typer.Option("--older-than", metavar="TIME", help="Such as 30d, or a date.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    yes: Yes = False,
    output: Format = "text",
) -> None:
    """Delete for good what is kept so that no work is lost: settled branches, the trash, and the copies for `undo`."""
    with as_caller() as caller:
        limit = caller.past_time(before) if before else None
        items = pruning.prunable(caller, limit)
        note_time(caller, "Before", limit)
        sizes = pruning.describe_sizes(items)
        if output == "json":
            print_json(items)
        elif listed := [item for item in items if item.kind != "undo"]:
            rows = (
                [
                    item.kind,
                    one_line(item.name),
                    format_local(item.time, caller.zone),
                    format_size(item.size),
                    one_line(item.place, 300),
                ]
                for item in listed
            )
            print_table(("kind", "name", "since", "size", "in"), rows)
        if dry_run or not items:
            note(f"That is {sizes}." if items else "There is nothing to prune.")
            return
        must_confirm(f"delete {sizes} for good", yes)
        if problems := pruning.prune(caller, items):
            fail(" ".join(problems))
    (note if output == "json" else say)(f"Deleted {sizes}.")
