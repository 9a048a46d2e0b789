"""The `sql` command."""

from collections.abc import Iterable
from itertools import count, islice
from typing import Annotated

import typer

from fleetlog.actors.operations.replay.sql import run_sql
from fleetlog.cli.arguments import TableFormat, duration, text_or_stdin
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import cell_text, note, one_line, print_csv, print_json_list, print_table
from fleetlog.events.duration import Duration

app = typer.Typer()

_SHOWN = 200


@app.command(context_settings={"ignore_unknown_options": True})
def sql(
    query: Annotated[str, typer.Argument(help="One select in DuckDB's dialect, or - for standard input.")],
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="How long the query may take.")] = "10s",
    output: TableFormat = "text",
) -> None:
    """Query the tables events, messages, runs, tool_calls, tasks and others, which `show tables` lists."""
    with (
        as_caller(despite_broken_settings=True) as caller,
        run_sql(caller, text_or_stdin(query), duration(timeout) or Duration()) as (columns, rows),
    ):
        if output == "csv":
            print_csv(columns, rows)
        elif output == "json":
            names = _unique_names(columns)
            print_json_list(dict(zip(names, row, strict=True)) for row in rows)
        else:
            shown = ([one_line(cell_text(cell), 80) for cell in row] for row in islice(rows, _SHOWN))
            print_table([one_line(name, 80) for name in columns], shown)
            if more := sum(1 for _ in rows):
                note(f"There are {more:,} more rows, which --format csv has.")


def _unique_names(columns: Iterable[str]) -> list[str]:
    """Number repeated column names, as in id, id_2, so that they can be the keys of a JSON object."""
    names: list[str] = []
    for column in columns:
        candidates = (column if number == 1 else f"{column}_{number}" for number in count(1))
        names.append(next(name for name in candidates if name not in names))
    return names
