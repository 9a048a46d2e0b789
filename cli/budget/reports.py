"""The `budget chart` and `budget report` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from msgspec.structs import astuple

from fleetlog.actors.operations.budget.reports import SpendReportRow, budget_chart, budget_reports, quota_series
from fleetlog.cli.arguments import TableFormat, picture_kind
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import counted, note, one_line, print_csv, print_json, print_table, say
from fleetlog.cli.progress import progress
from fleetlog.events.money import format_usd, sum_known
from fleetlog.events.rules.parsing.times import parse_time
from fleetlog.projections.spending import Grouping

commands = typer.Typer()

_SHOWN = 31


@commands.command()
def chart(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .png or .svg.")] = Path("budget.png"),
    backend: Annotated[str | None, typer.Option(help="All that have readings if left out.")] = None,
    output: Annotated[Literal["text", "json"], typer.Option("--format", help="json prints the series.")] = "text",
) -> None:
    """Draw each backend's week against its pace, and print the file's path."""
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
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 7d, monday or a date.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME")] = None,
    output: TableFormat = "text",
) -> None:
    """Show what was spent, by agent, task, issue, model and day."""
    with as_caller() as caller, progress() as on_progress:
        tables = budget_reports(caller, by, since, until, on_progress)
    for label, typed in (("Since", since), ("Until", until)):
        note_time(caller, label, parse_time(typed, caller.now(), caller.zone, "past") if typed else None)
    if output == "json":
        print_json(tables)
    elif output == "csv":
        cells = ((name, *astuple(row)) for name, rows in tables.items() for row in rows)
        print_csv(("by", *SpendReportRow.__struct_fields__), cells)
    elif not any(tables.values()):
        note(f"No run{' on a Linear issue' if by == 'issue' else ''} has ended in that time.")
    else:
        for name, rows in tables.items():
            if rows:
                _print(name, rows)
        _print_total(next(iter(tables.values())))


def _print(by: str, rows: list[SpendReportRow]) -> None:
    shown = rows[-_SHOWN:] if by == "day" else rows[:_SHOWN]
    print_table((by, "runs", "failed", "tokens in", "tokens out", "cost"), map(_cells, shown))
    say(f"and {len(rows) - len(shown):,} more, which --format csv has\n" if rows != shown else "")


def _cells(row: SpendReportRow) -> list[str]:
    counts = (row.runs, row.failed, row.input_tokens, row.output_tokens)
    partly = " or more" if row.cost_usd is not None and row.runs_without_cost else ""
    label = one_line(f"{row.key} {row.title or ''}", 50)
    return [
        label,
        *("unknown" if count is None else f"{count:,}" for count in counts),
        format_usd(row.cost_usd) + partly,
    ]


def _print_total(rows: list[SpendReportRow]) -> None:
    cost = sum_known(row.cost_usd for row in rows)
    unknown = sum(row.runs_without_cost for row in rows)
    caveat = f" The cost of {counted(unknown, 'run')} is not known." if cost is not None and unknown else ""
    say(f"Total: {counted(sum(row.runs for row in rows), 'run')}, {format_usd(cost)}.{caveat}")
