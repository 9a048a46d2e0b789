"""The `undo` command."""

import sys
from typing import Annotated

import typer

from fleetlog.actors.operations.changes.undoing import apply_undo, planning_undo
from fleetlog.cli.arguments import Yes, must_confirm
from fleetlog.cli.changes.diffs import print_diff
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import escape_controls, one_line, say, warn
from fleetlog.events.quantities import counted
from fleetlog.events.rules.changes.undo_wording import with_staged_warning

app = typer.Typer()


@app.command()
def undo(
    run: Annotated[str, typer.Argument(help="Such as r42, or an earlier undo, such as u1.")], yes: Yes = False
) -> None:
    """Take back what one run changed in your files. Later edits stay, and no commit is made or moved."""
    with as_caller() as caller, planning_undo(caller, run) as planned:
        paths = planned.edits.manifest.paths
        checkout = escape_controls(str(planned.checkout))
        what = f"{counted(len(paths), 'file')} in {checkout} ({one_line(', '.join(paths), 200)})"
        if large := one_line(", ".join(planned.left_alone), 300):
            warn(f"It also changed {large}, which was too large to keep a copy of.")
        if not yes and sys.stdin.isatty():
            print_diff(f"{planned.edits.diff()}\n")
        must_confirm(f"change {what}", yes)
        staged = apply_undo(caller, planned)
    notice = f"Undid {planned.undoes}: {what}. `fleetlog undo {planned.name}` brings that back."
    say(with_staged_warning(notice, [escape_controls(path) for path in staged]))
