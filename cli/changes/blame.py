"""The `blame` command."""

from datetime import tzinfo
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.operations.changes import blaming
from fleetlog.actors.operations.changes.blamed_edits import BlamedRun
from fleetlog.actors.operations.changes.blaming import BlamedLine, FileBlame
from fleetlog.actors.operations.tasks.change_rows import TEST_RESULTS
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import escape_controls, note, one_line, print_json, say
from fleetlog.events.rules.parsing.times import format_local

app = typer.Typer()


@app.command()
def blame(
    file: Annotated[str, typer.Argument(metavar="FILE[:LINE]", help="A range such as :10-20 works too.")],
    output: Format = "text",
) -> None:
    """Trace lines to the run that wrote them: its agent and model, what was asked, the review, and the cost."""
    with as_caller(despite_broken_settings=True) as caller:
        found = blaming.blame(caller, file, Path.cwd())
        zone = caller.zone
    if output == "json":
        print_json(found)
        return
    labels = [_label(found, line) for line in found.lines]
    width = max(map(len, labels), default=0)
    digits = len(str(found.lines[-1].line)) if found.lines else 0
    for label, line in zip(labels, found.lines, strict=True):
        margin = typer.style(label.ljust(width), fg="cyan" if line.run else None, dim=not line.run)
        say(f"{margin} {line.line:>{digits}}  {escape_controls(line.text)}")
    for run in found.runs.values():
        say()
        _print_run(run, zone)
    if not found.runs:
        say(f"\nNo run or imported session wrote {'this line' if len(found.lines) == 1 else 'any of this'}.")
    for line_of_note in found.notes:
        note(line_of_note)


def _label(found: FileBlame, line: BlamedLine) -> str:
    if line.run:
        run = found.runs[line.run]
        return f"{run.run} {run.agent} {run.task or 'chat'}"
    return f"{line.commit[:7]} {one_line(line.author or '', 16)}" if line.commit else "uncommitted"


def _print_run(run: BlamedRun, zone: tzinfo) -> None:
    backend = one_line(f"{run.runner} {run.model or ''}")
    say(f"{typer.style(run.run, bold=True)} {run.agent} on {backend}, {format_local(run.time, zone)}")
    facts = [("asked", f"{run.task or f'message {run.message}'}, by {run.asked_by}: {run.asked}")]
    facts += (("revising", comment) for comment in run.comments)
    if review := run.review:
        into = f" into {review.target}" if review.merged_as else ""
        facts.append(
            ("review", f"{review.status}{into}, {format_local(review.since, zone)}; tests {TEST_RESULTS[review.tests]}")
        )
        facts += (("comment", comment) for comment in review.comments if comment not in run.comments)
    whole = f", and {review.cost} for the whole change" if review and review.cost_usd != run.cost_usd else ""
    facts += [("cost", run.cost + whole), ("more", f"fleetlog replay {run.run}")]
    for name, value in facts:
        say(f"  {typer.style(name.ljust(8), dim=True)} {one_line(value, 300)}")
