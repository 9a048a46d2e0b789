"""The `budget record` and `budget status` commands."""

from datetime import datetime, tzinfo
from typing import Annotated

import typer

from fleetlog.actors.operations.budget.readings import BudgetStatus, budget_status, record_reading
from fleetlog.cli.arguments import At, Format
from fleetlog.cli.budget import reports, whatif
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import one_of, print_json, print_table, say, warn
from fleetlog.events.duration import format_duration
from fleetlog.events.rules.budget.gate import WINDOW_NAMES, QuotaWindowPace
from fleetlog.events.rules.parsing.times import parse_time
from fleetlog.events.runners import AGENT_CLIS

app = typer.Typer()
budget = typer.Typer(help="The quota, the gate and what was spent.", no_args_is_help=True)
app.add_typer(budget, name="budget")
budget.add_typer(reports.commands)
budget.add_typer(whatif.commands)

Backend = Annotated[str, typer.Option(help=f"{one_of(AGENT_CLIS)}.")]
_BAR_WIDTH = 30


@budget.command()
def record(
    window: Annotated[str, typer.Option(help="five_hour or seven_day.")],
    utilization: Annotated[str, typer.Option(metavar="PCT", help="How much of the window's quota is used.")],
    resets_at: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 3h, or an ISO time.")] = None,
    backend: Backend = "claude",
) -> None:
    """Record a quota reading from outside, and print its seq."""
    with as_caller() as caller:
        reset = None if resets_at is None else parse_time(resets_at, caller.now(), caller.zone, "future")
        say(str(record_reading(caller, backend, window, utilization, reset)))
        note_time(caller, "It resets", reset)
        if reset and reset <= caller.now():
            warn("That reset has passed, so this window gates nothing until its next reading. Check --resets-at.")


@budget.command()
def status(backend: Backend = "claude", at: At = None, output: Format = "text") -> None:
    """Show each window against its pace, and which work the gate lets through."""
    with as_caller(at) as caller:
        found = budget_status(caller, backend)
        zone = caller.zone
        now = caller.now()
    if output == "json":
        print_json(found)
        return
    if found.enforcing:
        gate = "the gate is on"
    elif found.enabled:
        gate = "the gate only records"
    else:
        gate = "the gate is off"
    summary = found.reason or f"{gate}, with a hard cap of {found.hard_cap_pct:g}%"
    say(f"{typer.style(found.backend, bold=True)}: {summary}")
    for name, until in found.hard_limits.items():
        say(typer.style(f"{name} is parked until {_when(until, now, zone)}.", fg="red"))
    if found.windows:
        say()
        rows = (_window_row(window, now, zone) for window in found.windows)
        print_table(("window", "use, and │ its pace", "used", "pace", "resets"), rows)
    if found.windows or not all(verdict.allowed for verdict in found.verdicts.values()):
        say()
        print_table(("tasks", "verdict", "why"), (_verdict_row(found, tier, now, zone) for tier in found.verdicts))


def _window_row(window: QuotaWindowPace, now: datetime, zone: tzinfo) -> list[str]:
    cells = ["█" if index < round(window.utilization * _BAR_WIDTH / 100) else "░" for index in range(_BAR_WIDTH)]
    if window.pace_target is not None:
        cells[min(round(window.pace_target * _BAR_WIDTH / 100), _BAR_WIDTH - 1)] = "│"
    blocked = [window.utilization >= ceiling for ceiling in window.ceilings.values()]
    if not any(blocked):
        colour = "green"
    elif all(blocked):
        colour = "red"
    else:
        colour = "yellow"
    pace = "unknown" if window.pace_target is None else f"{window.pace_target:.1f}%"
    return [
        WINDOW_NAMES[window.key],
        typer.style("".join(cells), fg=colour),
        f"{window.utilization:.1f}%",
        "draining" if window.draining else pace,
        _when(window.resets_at, now, zone) if window.resets_at else "unknown",
    ]


def _verdict_row(found: BudgetStatus, tier: str, now: datetime, zone: tzinfo) -> list[str]:
    verdict = found.verdicts[tier]
    opens = found.opens_at.get(f"2do:{tier}")
    held = "waits" if found.enforcing else "would wait"
    word = typer.style("runs", fg="green") if verdict.allowed else typer.style(held, fg="red")
    reopening = f"; opens {_when(opens, now, zone)}" if opens else ""
    return [tier, word, f"{verdict.reason}{reopening}"]


def _when(time: datetime, now: datetime, zone: tzinfo) -> str:
    return f"{time.astimezone(zone):%a %H:%M} (in {format_duration(time - now)})"
