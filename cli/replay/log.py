"""The `log` command."""

import json
from contextlib import suppress
from typing import Annotated, Any

import typer

from fleetlog.actors.operations.log_reading import read_log, record_as_dict
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import one_line, print_json, say
from fleetlog.events.rules.parsing.times import format_local

app = typer.Typer()

# Too long for one line. `replay` and `config` show them, and so does the JSON.
_LEFT_OUT = ("prompt", "settings")


@app.command()
def log(
    types: Annotated[list[str] | None, typer.Option("--type", help="Such as message.replied, or message.")] = None,
    streams: Annotated[list[str] | None, typer.Option("--stream", help="Such as agent/ada or budget.")] = None,
    after: Annotated[int, typer.Option(metavar="SEQ", min=0, max=2**62, help="Start after this event.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing events as they come.")] = False,
    output: Format = "text",
) -> None:
    """Print the log's events. As JSON, each is one line."""
    with as_caller(despite_broken_settings=True) as caller, suppress(KeyboardInterrupt):
        zone = caller.zone
        for record in read_log(caller, types or (), streams or (), after, follow=follow):
            event = record_as_dict(caller.log, record)
            if output == "json":
                print_json(event)
            else:
                prefix = typer.style(f"{record.seq:>6} {format_local(record.time, zone)}", dim=True)
                say(f"{prefix} {typer.style(event['type'].ljust(17), fg='cyan')} {fields_line(event['data'])}".rstrip())


def fields_line(data: dict[str, Any]) -> str:
    """Format an event's fields as `name=value` pairs on one line."""
    shown = ((name, value) for name, value in data.items() if value is not None and name not in _LEFT_OUT)
    return " ".join(f"{name}={one_line(json.dumps(value, ensure_ascii=False), 70)}" for name, value in shown)
