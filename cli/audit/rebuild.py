"""The `rebuild` command."""

import typer

from fleetlog.actors.operations import views
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import counted, say
from fleetlog.cli.progress import progress

app = typer.Typer()


@app.command()
def rebuild() -> None:
    """Throw the DuckDB views away, and make them anew from the log."""
    with as_caller(despite_broken_settings=True) as caller, progress("Rebuilding") as on_progress:
        count = views.rebuild(caller, on_progress)
    say(f"Rebuilt the views from {counted(count, 'event')}.")
