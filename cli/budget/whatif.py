"""The `budget whatif` command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetlog.cli.arguments import Format, picture_kind
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import note, one_line, print_json, print_table, say
from fleetlog.events.money import format_cost
from fleetlog.events.quantities import counted
from fleetlog.events.rules.parsing.times import format_local

if TYPE_CHECKING:  # `budget status` loads this file too, and should not wait for the simulation
    from fleetlog.actors.operations.budget.whatif import WhatIfReport

commands = typer.Typer()

_SHOWN = 30


@commands.command()
def whatif(
    changes: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Of budget or caps.")] = None,
    hard_cap: Annotated[
        str | None, typer.Option(metavar="PCT", help="Short for --set budget.hard_cap_pct=PCT.")
    ] = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="The period's start.")] = "7d",
    until: Annotated[str, typer.Option(metavar="TIME", help="Its end.")] = "now",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a chart, as .png or .svg.")] = None,
    output: Format = "text",
) -> None:
    """Judge a past period again under today's settings, with any changes. No setting is changed."""
    from fleetlog.actors.operations.budget.whatif import what_if

    kind = picture_kind(out) if out else None
    changes = list(changes or ())
    if hard_cap:
        changes.append(f"budget.hard_cap_pct={hard_cap}")
    with as_caller() as caller:
        start, stop = (caller.past_time(time) for time in (since, until))
        found = what_if(caller, start, stop, changes)
        zone = caller.zone
    if out and kind:
        from fleetlog.projections.whatif_chart import draw_whatif

        out.expanduser().write_bytes(draw_whatif(found.runs, _headline(found), (found.since, found.until), zone, kind))
    if output == "json":
        print_json(found)
        return
    supposed = one_line(", ".join(changes), 300) or "today's settings"
    say(f"From {format_local(found.since, zone)} to {format_local(found.until, zone)}, with {supposed}:")
    say(typer.style(_headline(found), bold=True) + "\n")
    if differing := [run for run in found.runs if run.change != "same"]:
        rows = (
            (
                format_local(run.time, zone),
                run.run or "-",
                run.agent,
                run.task or "message",
                run.change,
                run.cost,
                one_line(run.reason or ""),
            )
            for run in differing[:_SHOWN]
        )
        print_table(("time", "run", "agent", "for", "would be", "cost", "what holds, or held, it"), rows)
        say(f"and {len(differing) - _SHOWN:,} more, which --format json has\n" if differing[_SHOWN:] else "")
    say("\n".join(["What this cannot know:", *(f"- {line}" for line in found.unknowns)]))
    note(f"The chart is {out}." if out else "--out FILE draws it.")


def _headline(found: "WhatIfReport") -> str:
    counts = Counter(run.change for run in found.runs)
    runs = sum(bool(run.run) for run in found.runs)
    held = format_cost(found.held_usd, found.held_billed_usd, found.held_estimated_usd)
    total = format_cost(found.cost_usd, found.billed_usd, found.estimated_usd)
    cost = f". The held ones cost {held}, of {total}" if found.held_usd else ""
    return (
        f"Of {counted(runs, 'run')}, {counts['held']:,} held and {counts['earlier']:,} earlier;"
        f" {counted(counts['let through'], 'waiting task')} let through{cost}"
    )
