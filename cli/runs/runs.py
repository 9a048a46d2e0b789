"""The `runs` command."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Annotated

import typer

from fleetlog.actors.operations.views import query_views
from fleetlog.cli.arguments import Format, Limit
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import note, one_line, print_json, print_table
from fleetlog.cli.progress import progress
from fleetlog.events.duration import format_duration
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.runs import Outcome
from fleetlog.projections.runs import RunRow, RunsQuery

app = typer.Typer()

_SHOWN = 30


@app.command()
def runs(
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(case_sensitive=False)] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2h, yesterday or a date.")] = None,
    limit: Limit = None,
    output: Format = "text",
) -> None:
    """List runs, the newest first: 30 as text, and all as JSON."""
    with as_caller(despite_broken_settings=True) as caller, progress() as on_progress:
        query = RunsQuery(
            limit=limit or (_SHOWN if output == "text" else None),
            agent=caller.current_or_removed_agent(agent) if agent else None,
            outcome=outcome,
            since=caller.past_time(since) if since else None,
        )
        found = query_views(caller, query, on_progress)
        zone = caller.zone
    note_time(caller, "Since", query.since)
    if output == "json":
        print_json(found)
    elif not found:
        note("No run matches." if agent or outcome or since else "Nothing has run yet.")
    else:
        print_runs(found, zone)
        if len(found) == _SHOWN and not limit:
            note(f"These are the last {_SHOWN}. --limit shows more.")


def print_runs(found: Sequence[RunRow], zone: tzinfo) -> None:
    header = ("run", "started", "agent", "for", "runner", "outcome", "took", "tokens", "cost")
    print_table(header, (_row(run, zone) for run in found))


def _row(run: RunRow, zone: tzinfo) -> list[str]:
    return [
        run.id,
        format_local(run.started, zone),
        run.agent,
        run.task or (f"message ({run.charged_to})" if run.charged_to else "message"),
        one_line(f"{run.runner} {run.model or ''}", 40),
        typer.style(run.result, fg={"ok": "green", "running": "cyan", "suspended": "yellow"}.get(run.result, "red")),
        format_duration(run.finished - run.started) if run.finished else "",
        "unknown" if run.input_tokens is None else f"{run.input_tokens + (run.output_tokens or 0):,}",
        run.usage.cost,
    ]
