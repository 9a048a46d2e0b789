"""The `task list`, `show` and `remove` commands. The group's other commands are added from their own files."""

from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import fields

from fleetlog.actors.operations.changes.review import diff_of_change
from fleetlog.actors.operations.tasks.board import TaskRow, Which, list_tasks, show_task, task_outcome
from fleetlog.actors.operations.tasks.change_rows import TEST_RESULTS
from fleetlog.actors.operations.tasks.editing import remove_tasks
from fleetlog.actors.operations.tasks.remarks import remarks_to
from fleetlog.actors.operations.views import query_views
from fleetlog.cli.arguments import At, Format
from fleetlog.cli.changes import verdicts
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import indented, note, one_line, print_json, print_table, say
from fleetlog.cli.runs.runs import print_runs
from fleetlog.cli.tasks import add_update, claims, remarks
from fleetlog.events.errors import Refused
from fleetlog.events.money import format_usd
from fleetlog.events.rules.parsing.control_words import without_control_words
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.projections.runs import RunsQuery

app = typer.Typer()
commands = typer.Typer(help="The task board.", no_args_is_help=True)
app.add_typer(commands, name="task")
commands.add_typer(add_update.commands)
commands.add_typer(claims.commands)
commands.add_typer(remarks.commands)
commands.add_typer(verdicts.commands)

_COLOURS = {"claimed": "green", "parked": "red", "done": "bright_black"}


@commands.command("list")
def list_(
    status: Annotated[Which, typer.Option(case_sensitive=False, help="active: ready now. open: not done.")] = "open",
    agent: Annotated[str | None, typer.Option(help="Only this agent's list.")] = None,
    list_name: Annotated[str | None, typer.Option("--list", help="Only this list.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only tasks with this tag.")] = None,
    project: Annotated[Path | None, typer.Option(metavar="DIR", help="Only this project's.")] = None,
    at: At = None,
    output: Format = "text",
) -> None:
    """Show tasks in the order in which they are served, and what holds each back."""
    with as_caller(at) as caller:
        wanted = caller.current_or_removed_agent(agent) if agent else list_name and list_name.lower()

        def keep(task: Task) -> bool:
            in_project = not project or Path(task.spec.project) == project.expanduser().resolve()
            return in_project and wanted in (None, task.spec.list) and (not tag or tag.lower() in task.spec.tags)

        rows = list_tasks(caller, status, keep)
        zone = caller.zone
    if output == "json":
        print_json(rows)
    elif rows:
        print_table(("task", "status", "list", "priority", "title", "why"), (_cells(row, zone) for row in rows))
    else:
        note('No task matches. `fleetlog task add "TITLE"` adds one.')


def _cells(row: TaskRow, zone: tzinfo) -> list[str]:
    if row.starred:
        priority = "starred"
    elif row.priority == "unset":
        priority = ""
    else:
        priority = row.priority
    status = typer.style(row.status, fg=_COLOURS.get(row.status))
    why = f"asks: {row.question}" if row.question else _why(row, zone)
    return [row.id, status, row.list, priority, one_line(row.title, 50), one_line(why, 120)]


def _why(row: TaskRow, zone: tzinfo) -> str:
    if row.block_reason and row.status == "open":
        until = f", until {format_local(row.block_reason.until, zone)}" if row.block_reason.until else ""
        return row.block_reason.reason + until
    if row.completed and row.change:
        return f"{format_local(row.completed, zone)}; its change is {row.change.status}"
    if row.completed:
        return format_local(row.completed, zone)
    if row.agent:
        return f"by {row.agent}"
    return "`task release` tries again" if row.status == "parked" else "ready"


@commands.command()
def show(task: str, output: Format = "text") -> None:
    """Show one task, with its reply, its change and its runs."""
    with as_caller() as caller:
        row = show_task(caller, task)
        runs = query_views(caller, RunsQuery(limit=None if output == "json" else 10, task=row.id))
        outcome = task_outcome(caller, row.id)
        told = remarks_to(caller, row.id)
        change, stat = row.change, ""
        with suppress(Refused):  # its branch was pruned
            stat = diff_of_change(change, stat=True) if change else ""
        zone = caller.zone
    if output == "json":
        shown = {each.encode_name: getattr(row, each.name) for each in fields(row)}
        print_json({**shown, "reply": outcome.reply, "kept": outcome.kept, "remarks": told, "runs": runs})
        return
    say(f"{typer.style(row.id, bold=True)} {indented(row.title).strip()}")
    facts = {
        "status": f"{row.status} ({_why(row, zone)})",
        "claim": row.lease_until and f"{row.claim}, until {format_local(row.lease_until, zone)}",
        "list": row.list,
        "priority": f"{row.priority}{', starred' if row.starred else ''}",
        "due": row.due and format_local(row.due, zone),
        "repeat": row.repeat and f"{row.repeat}{', from completion' if row.from_completion else ''}",
        "script": row.script,
        "workflow": row.workflow and f"{row.workflow} ({row.step_kind})",
        "project": f"{row.project}{', in place' if row.in_place else ''}",
        "branch": f"{change.branch}, for {change.target}"
        if change
        else not row.in_place and row.branch and f"from {row.branch}",
        "change": change
        and f"{change.status}{f', as {change.hold}' if change.hold else ''}; tests {TEST_RESULTS[change.tests]}",
        **{name: ", ".join(getattr(row, name)) for name in ("after", "files", "tags")},
        "failures": row.failures,
        "trouble": row.trouble,
        "last try": row.last_failure != row.trouble and row.last_failure,
        "cost": row.cost_usd is not None and row.cost,
        "money cap": row.max_usd and format_usd(row.max_usd),
        "token cap": row.max_tokens,
    }
    for name, value in facts.items():
        if value:
            say(f"  {typer.style(name.ljust(9), dim=True)} {one_line(str(value), 400)}")
    if row.notes:
        say(f"\n{indented(row.notes, '  │ ')}")
    for remark in told:
        if remark.question:
            say(f"\n{typer.style('Asked', bold=True)}\n{indented(remark.question)}")
        state = f"heard by {remark.heard_by}" if remark.heard_by else "waiting"
        say(f"\n{typer.style('Told', bold=True)} by {one_line(remark.by)} ({state})\n{indented(remark.text)}")
    if row.question:
        say(f"\n{typer.style('Asks', bold=True, fg='yellow')}\n{indented(row.question)}")
    for comment in change.comments if change else ():
        say(f"\n{typer.style('Sent back', bold=True)}\n{indented(comment)}")
    if outcome.reply and without_control_words(outcome.reply):
        say(f"\n{typer.style('Reply', bold=True)}\n{indented(without_control_words(outcome.reply))}")
    if stat:
        say(f"\n{indented(stat, ' ')}")
    for kept in outcome.kept:
        say(f"\n{one_line(kept, 2000)}")
    if runs:
        say()
        print_runs(runs, zone)


@commands.command()
def remove(tasks: list[str]) -> None:
    """Take tasks off the board, and end their runs. Their history stays in the log."""
    with as_caller() as caller:
        remove_tasks(caller, tasks)
