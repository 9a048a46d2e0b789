"""The `budget record`, `budget cap` and `budget status` commands."""

from datetime import datetime, tzinfo
from typing import Annotated

import typer

from fleetlog.actors.operations.budget.readings import record_reading, set_billed_caps
from fleetlog.actors.operations.budget.status import (
    HOW_TO_POLL,
    BudgetStatus,
    all_budget_statuses,
    budget_status,
    describe_billed_caps,
)
from fleetlog.cli.arguments import At, Format
from fleetlog.cli.budget import reports, whatif
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import escape_controls, one_of, print_json, print_table, say, warn
from fleetlog.events.duration import format_duration
from fleetlog.events.rules.budget.gate import QuotaWindowPace
from fleetlog.events.rules.budget.ledger import format_amount
from fleetlog.events.runners import AGENT_CLIS

app = typer.Typer()
budget = typer.Typer(help="The quota, the gate and what was spent.", no_args_is_help=True)
app.add_typer(budget, name="budget")
budget.add_typer(reports.commands)
budget.add_typer(whatif.commands)

Backend = Annotated[str, typer.Option(help=f"{one_of(AGENT_CLIS)}.")]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="One of those that `budget status` lists.")]
_BAR_WIDTH = 30


@budget.command()
def record(
    window: Annotated[str, typer.Option(help="five_hour or seven_day.")],
    utilization: Annotated[str, typer.Option(metavar="PCT", help="How much of the window's quota is used.")],
    resets_at: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 3h, or an ISO time.")] = None,
    backend: Backend = "claude",
    account: Account = None,
) -> None:
    """Record a quota reading from outside, and print its seq."""
    with as_caller() as caller:
        reset = None if resets_at is None else caller.future_time(resets_at)
        say(str(record_reading(caller, backend, window, utilization, reset, account)))
        note_time(caller, "It resets", reset)
        if reset and reset <= caller.now():
            warn("That reset has passed, so this window gates nothing until its next reading. Check --resets-at.")


@budget.command()
def cap(
    run: Annotated[str | None, typer.Option(metavar="USD", help="For one run and its subagents.")] = None,
    day: Annotated[str | None, typer.Option(metavar="USD", help="For the whole fleet's day.")] = None,
) -> None:
    """Set where billed use stops, and show that. A subscription's use does not count."""
    with as_caller() as caller:
        if run is not None or day is not None:
            set_billed_caps(caller, run, day)
        say(describe_billed_caps(caller.settings) or "The caps in fleet.toml's [caps] bind billed use too.")


@budget.command()
def status(
    backend: Annotated[
        str | None, typer.Option(help=f"{one_of(AGENT_CLIS)}. If left out, all in use, but claude in JSON.")
    ] = None,
    account: Account = None,
    at: At = None,
    output: Format = "text",
) -> None:
    """Show each window against its pace, which work the gate lets through, and the caps."""
    with as_caller(at) as caller:
        if account or output == "json":
            statuses = [budget_status(caller, backend or "claude", account)]
        else:
            statuses = all_budget_statuses(caller, backend)
        found = statuses[0]
        if output == "json":
            print_json(found)
            return
        settings, zone, now = caller.settings, caller.zone, caller.now()
    for hold in found.holds:
        until = f" It lifts {_when(hold.until, now, zone)}." if hold.until else ""
        say(typer.style(escape_controls(f"{hold.reason}{until}"), fg="red") + "\n")
    for each in statuses:
        _print_account(each, now, zone)
        if each.stale and not settings.budget.poll:
            say(f"\nA stale reading misses what you have used since. `{HOW_TO_POLL}` keeps it fresh.")
        say()
    rows = (
        (
            f"{cap.setting} ({cap.agent})" if cap.agent else cap.setting,
            *(format_amount(cap.unit, each) for each in (cap.spent, cap.limit)),
        )
        for cap in found.caps
    )
    print_table(("cap on a day", "spent", "of"), rows)
    if not any(hold.kind == "cap" for hold in found.holds) and (billed := describe_billed_caps(settings)):
        say(f"\n{billed}")


def _print_account(found: BudgetStatus, now: datetime, zone: tzinfo) -> None:
    if found.enforcing:
        gate = "the gate is on"
    elif found.enabled:
        gate = "the gate only records"
    else:
        gate = "the gate is off"
    summary = found.reason or f"{gate}, with a hard cap of {found.hard_cap_pct:g}%"
    say(f"{typer.style(escape_controls(found.name), bold=True)}: {summary}")
    if windows := (*found.windows, *found.model_windows):
        say()
        rows = (_window_row(window, now, zone) for window in windows)
        print_table(("window", "use, and │ its pace", "used", "pace", "resets", "read"), rows)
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
    age = format_duration(now - min(window.read_at, now))
    pace = "unknown" if window.pace_target is None else f"{window.pace_target:.1f}%"
    return [
        escape_controls(window.name),
        typer.style("".join(cells), fg=colour),
        f"~{window.utilization:.1f}% (estimate)" if window.estimated else f"{window.utilization:.1f}%",
        "draining" if window.draining else pace,
        _when(window.resets_at, now, zone) if window.resets_at else "unknown",
        typer.style(f"{age} ago, stale", fg="yellow") if window.stale else f"{age} ago",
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
