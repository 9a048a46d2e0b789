"""The `budget chart` and `budget report` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec.structs import replace

from fleetlog.cli.arguments import TableFormat, picture_kind
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import note, one_line, print_csv, print_json, print_table, say
from fleetlog.cli.progress import progress
from fleetlog.events.money import format_usd
from fleetlog.events.quantities import counted
from fleetlog.projections.spending import Grouping, SpendRow, Who, total_of

if TYPE_CHECKING:  # `budget status` loads this file too, and should not wait for the reports
    from fleetlog.actors.operations.budget.reports import SpendReportRow

commands = typer.Typer()

_SHOWN = 31
# A script may read these by position, so a new one goes last.
_COLUMNS = (*SpendRow.__struct_fields__[:7], "title", *SpendRow.__struct_fields__[7:])


@commands.command()
def chart(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .png or .svg.")] = Path("budget.png"),
    backend: Annotated[str | None, typer.Option(help="All that have readings if left out.")] = None,
    output: Annotated[Literal["text", "json"], typer.Option("--format", help="json prints the series.")] = "text",
) -> None:
    """Draw each backend's week against its pace, and print the file's path."""
    from fleetlog.actors.operations.budget.reports import budget_chart, quota_series

    kind = picture_kind(out)
    with as_caller() as caller, progress() as on_progress:
        series = quota_series(caller, backend, on_progress)
        if output == "text" or out != Path("budget.png"):
            out.expanduser().write_bytes(budget_chart(caller, series, kind))
    if output == "json":
        print_json(series)
        return
    say(str(out))
    if not series.readings:
        note("There is no reading of the last seven days. Runs report them, and so does `fleetlog budget record`.")


@commands.command()
def report(
    by: Annotated[Grouping | None, typer.Option(case_sensitive=False, help="All if left out.")] = None,
    who: Annotated[Who, typer.Option(case_sensitive=False, help="`me` is your own imported sessions.")] = "fleet",
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 7d, monday or a date.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The period's end.")] = None,
    output: TableFormat = "text",
) -> None:
    """Show what was spent, by agent, task, issue, model, project and day."""
    from fleetlog.actors.operations.budget.reports import budget_reports

    with as_caller() as caller, progress() as on_progress:
        tables = budget_reports(caller, by, since, until, on_progress, who)
    for label, typed in (("Since", since), ("Until", until)):
        note_time(caller, label, caller.past_time(typed) if typed else None)
    if output == "json":
        print_json(tables)
    elif output == "csv":
        cells = ((name, *(getattr(row, each) for each in _COLUMNS)) for name, rows in tables.items() for row in rows)
        print_csv(("by", *_COLUMNS), cells)
    elif who == "me" and not any(tables.values()):
        note("No session of yours counts in that time. `fleetlog transcripts import` reads them.")
    elif not any(tables.values()):
        note(f"No run{' on a Linear issue' if by == 'issue' else ''} counts in that time.")
        if who == "fleet" and caller.settings.transcripts.follow:
            note("`--who me` has your own sessions.")
    else:
        for name, rows in tables.items():
            if rows:
                _print(name, rows)
        _print_total(next(iter(tables.values())), who)


def _print(by: str, rows: "list[SpendReportRow]") -> None:
    shown = rows[-_SHOWN:] if by == "day" else rows[:_SHOWN]
    header = (by, "runs", "failed", "tokens in", "cached", "tokens out", "cost", "of a week")
    columns = len(header) - all(row.weekly_quota_pct is None for row in shown)
    print_table(header[:columns], (_cells(by, row)[:columns] for row in shown))
    say(f"and {len(rows) - len(shown):,} more, which --format csv has\n" if rows != shown else "")


def _cells(by: str, row: "SpendReportRow") -> list[str]:
    partly = " or more" if row.cost_usd is not None and row.runs_without_cost else ""
    label = f"…{row.key[-49:]}" if by == "project" and len(row.key) > 50 else f"{row.key} {row.title or ''}"
    return [
        one_line(label, 50),
        *map(_count, (row.runs, row.failed, row.input_tokens)),
        f"{(row.cached_tokens or 0) / row.input_tokens:.0%}" if row.input_tokens else "",
        _count(row.output_tokens),
        row.cost + partly,
        "" if row.weekly_quota_pct is None else f"~{row.weekly_quota_pct:.1f}%",
    ]


def _count(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"


def _print_total(rows: "list[SpendReportRow]", who: Who) -> None:
    total = total_of(rows)
    if who != "fleet" and any(row.billed_usd is None for row in rows):
        total = replace(total, billed_usd=None)
    sentences = [f"Total: {counted(total.runs, 'run')}, {total.cost}."]
    if total.cost_usd is not None and total.runs_without_cost:
        sentences.append(f"The cost of {counted(total.runs_without_cost, 'run')} is not known.")
    if total.estimated_usd:
        sentences.append(f"{format_usd(total.estimated_usd)} of it is an estimate, for want of a price or of a count.")
    say(" ".join(sentences))
