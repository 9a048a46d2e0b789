"""The `heartbeat`, `schedule`, `pause` and `resume` commands."""

from contextlib import nullcontext
from typing import Annotated

import typer

from fleetlog.actors.operations.scheduling import schedule as operations
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller, fleet_running
from fleetlog.cli.output import note, one_line, print_json, print_table, say
from fleetlog.events import tasks
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import EventLog, read_string
from fleetlog.events.quantities import counted
from fleetlog.events.rules.parsing.times import format_local

app = typer.Typer()


@app.command()
def heartbeat(
    wait: Annotated[bool, typer.Option("--wait", help="Return when no background run is left.")] = False,
) -> None:
    """Tick now, and say what became of each task."""
    with as_caller(despite_broken_settings=True) as caller:
        since = caller.log.head_seq()
        with fleet_running(caller, "these tasks") if wait else nullcontext():
            for record in operations.tick_now(caller, since, wait=wait):
                if line := _describe(caller.log, record.event):
                    say(one_line(line, 300))
        held = [row for row in list_tasks(caller, "active") if row.block_reason]
    for reason in dict.fromkeys(row.block_reason.reason for row in held if row.block_reason):
        count = sum(row.block_reason is not None and row.block_reason.reason == reason for row in held)
        note(one_line(f"{counted(count, 'task')} held back: {reason}", 300))


def _describe(log: EventLog, event: Event) -> str | None:
    match event:
        case tasks.TaskClaimed(task=task, agent=agent):
            return f"{task} starts its script." if agent == tasks.SCRIPTS else f"{task} goes to {agent}."
        case tasks.TaskCompleted(task=task):
            return f"{task} is done."
        case tasks.TaskFailed(task=task, reason=reason):
            return f"{task} failed: {read_string(log, reason)}"
        case tasks.TaskParked(reason=reason):
            return read_string(log, reason)
        case tasks.TaskSkipped(task=task) | tasks.TaskDeferred(task=task):
            return f"{task} is put off."
        case tasks.TaskAsked(task=task, question=question):
            return f"{task} waits for `fleetlog task answer {task} TEXT`. It asks: {read_string(log, question)}"
        case tasks.TaskReleased(task=task, outcome=outcome):
            return f"{task} is back on the board{f' ({outcome})' if outcome else ''}."
    return None


@app.command()
def schedule(output: Format = "text") -> None:
    """List all that runs by itself, and when it next does."""
    with as_caller() as caller:
        entries = operations.schedule(caller)
        zone = caller.zone
        paused = operations.is_paused(caller)
        if paused or not caller.instance.is_running():
            note(f"The fleet is {'paused' if paused else 'down'}, so none of this runs for now.")
    if output == "json":
        print_json(entries)
        return
    rows = (
        (
            format_local(entry.next, zone) if entry.next else "-",
            entry.every or "once",
            entry.kind,
            entry.task or "",
            entry.list or "",
            one_line(entry.name),
        )
        for entry in entries
    )
    print_table(("next", "repeats", "kind", "task", "list", "what"), rows)


@app.command()
def pause() -> None:
    """Start no run until `resume`, even across restarts. Open runs finish, and messages are kept."""
    with as_caller(despite_broken_settings=True) as caller:
        changed = operations.set_paused(caller, True)
    say("Paused. Open runs finish; `fleetlog stop` ends them now." if changed else "The fleet was paused already.")


@app.command()
def resume() -> None:
    """End a pause."""
    with as_caller(despite_broken_settings=True) as caller:
        say("Resumed." if operations.set_paused(caller, False) else "The fleet was not paused.")
