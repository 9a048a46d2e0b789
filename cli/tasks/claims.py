"""The `task claim` command, and those that renew or end a claim."""

from typing import Annotated

import typer

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.stopping import stop_task
from fleetlog.actors.operations.tasks import editing
from fleetlog.actors.operations.tasks.board import show_task
from fleetlog.cli.arguments import Format, duration
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import note, print_json, say
from fleetlog.events.rules.parsing.times import format_local, format_resolved

commands = typer.Typer()

Claim = Annotated[str | None, typer.Option(metavar="ID", help="Refuse unless this claim still holds the task.")]
Holder = Annotated[str | None, typer.Option("--agent", help="Refuse if the task is claimed, and not by this agent.")]
Lease = Annotated[str | None, typer.Option(metavar="DURATION", help="heartbeat.lease if left out.")]


@commands.command()
def claim(
    task: str, agent: Annotated[str, typer.Option(help="Who takes it.")], lease: Lease = None, output: Format = "text"
) -> None:
    """Take a task and lock its files. Prints the claim's id."""
    with as_caller() as caller:
        held = editing.claim_task(caller, task, caller.known_agent(agent), duration(lease))
        zone = caller.zone
    if output == "json":
        print_json({"task": held.task, "agent": held.agent, "claim": held.claim, "until": held.until})
    else:
        say(held.claim)
        note(f"{held.agent} holds {held.task} until {format_local(held.until, zone)}.")


@commands.command()
def renew(task: str, claim: Claim = None, lease: Lease = None) -> None:
    """Extend a claim."""
    with as_caller() as caller:
        editing.renew_claim(caller, editing.ClaimRef(task, claim, None), duration(lease))


@commands.command()
def done(
    task: str,
    summary: Annotated[str | None, typer.Option(help="What was done.")] = None,
    agent: Holder = None,
    claim: Claim = None,
) -> None:
    """Complete a task. One that repeats moves to its next time."""
    with as_caller() as caller:
        editing.complete_task(caller, editing.ClaimRef(task, claim, agent), summary)
        _print_status(caller, task)


@commands.command()
def fail(
    task: str,
    reason: Annotated[str | None, typer.Option(help="Why it failed.")] = None,
    agent: Holder = None,
    claim: Claim = None,
) -> None:
    """Count a failure. The task cools down before its next attempt."""
    with as_caller() as caller:
        editing.fail_task(caller, editing.ClaimRef(task, claim, agent), reason)
        _print_status(caller, task)


@commands.command()
def release(task: str, agent: Holder = None, claim: Claim = None) -> None:
    """End a claim, or make a parked or resting task ready again."""
    with as_caller() as caller:
        editing.release_task(caller, editing.ClaimRef(task, claim, agent))
        _print_status(caller, task)


@commands.command()
def stop(task: str) -> None:
    """End a task's run, and leave its agent's other work alone."""
    with as_caller() as caller:
        say(stop_task(caller, task))


@commands.command()
def skip(task: str, agent: Holder = None, claim: Claim = None) -> None:
    """Move a repeating task to its next time, and any other 90 minutes on."""
    with as_caller() as caller:
        editing.skip_task(caller, editing.ClaimRef(task, claim, agent))
        _print_status(caller, task)


@commands.command()
def defer(task: str, until: Annotated[str, typer.Argument(metavar="TIME")], claim: Claim = None) -> None:
    """Let a task rest until a time. Its series does not shift."""
    with as_caller() as caller:
        time = caller.future_time(until)
        editing.defer_task(caller, editing.ClaimRef(task, claim, None), time)
        row = show_task(caller, task)
        later = f" It is due {row.due_local}." if row.due and row.due > time else ""
        say(f"{row.id} rests until {format_resolved(time, caller.zone)}.{later}")


def _print_status(fleet: OpenInstance, task: str) -> None:
    row = show_task(fleet, task)
    ready = row.block_reason.until if row.block_reason else None
    when = f", and ready at {format_local(ready, fleet.zone)}" if ready else ""
    say(f"{row.id} is {row.status}{when}.")
