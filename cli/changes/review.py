"""The `review` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.review import diff_of_change, waiting_changes
from fleetlog.actors.operations.tasks.board import task_outcome
from fleetlog.actors.operations.tasks.change_rows import TEST_RESULTS, ChangeRow
from fleetlog.cli.arguments import At, Format
from fleetlog.cli.changes import verdicts
from fleetlog.cli.changes.diffs import print_diff
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import escape_controls, indented, note, one_line, print_json, say, warn
from fleetlog.events.errors import Refused
from fleetlog.events.quantities import counted
from fleetlog.events.rules.parsing.control_words import without_control_words

app = typer.Typer()

_TEST_COLOURS = {"passed": "green", "failed": "red", "failed_before": "yellow"}
_CHOICES = ("accept", "revise", "discard", "view", "skip", "quit")


@app.command()
def review(
    list_only: Annotated[bool, typer.Option("--list", help="Do not walk through them, even on a terminal.")] = False,
    project: Annotated[Path | None, typer.Option(metavar="DIR", help="Only this repository's.")] = None,
    at: At = None,
    output: Format = "text",
) -> None:
    """List the changes that wait for you. On a terminal, walk through them."""
    with as_caller(at) as caller:
        wanted = project.expanduser().resolve() if project else None
        rows = [row for row in waiting_changes(caller) if not wanted or wanted.is_relative_to(row.project)]
        if output == "json":
            print_json(rows)
            return
        if not rows:
            note("No change waits for review.")
            return
        for row in rows:
            say(f"{_heading(row)}\n{indented(one_line(_summary(row), 300))}".rstrip() + "\n")
        if list_only or at or not (sys.stdin.isatty() and sys.stdout.isatty()):
            note("`fleetlog task diff ID` shows one, and `task accept`, `revise` or `discard` settles it.")
            return
        for number, row in enumerate(rows, 1):
            if not _walk(caller, row.task, f"{number} of {counted(len(rows), 'change')}"):
                break


def _heading(row: ChangeRow) -> str:
    tests = typer.style(f"tests {TEST_RESULTS[row.tests]}", fg=_TEST_COLOURS.get(row.tests or ""))
    facts = [
        one_line(f"{Path(row.project).name} ({row.target})"),
        row.agent,
        row.size,
        tests,
        f"cost {row.cost}",
    ]
    if row.hold:
        facts.append(typer.style(f"held: {row.hold}", fg="yellow"))
    elif row.built_on:
        facts.append(f"builds on {', '.join(row.built_on)}")
    return f"{typer.style(row.task, bold=True)} {one_line(row.title)}\n  {' · '.join(facts)}"


def _summary(row: ChangeRow) -> str:
    return without_control_words(row.summary or "")


def _walk(caller: Caller, task: str, place: str) -> bool:
    """Show one change, and do what the operator chooses with it. False if they quit."""
    if not (row := next((each for each in waiting_changes(caller) if each.task == task), None)):
        return True  # it came along with another
    say(f"{typer.style(f'── {place} ──', dim=True)}\n{_heading(row)}\n\n{indented(_summary(row))}\n")
    try:
        say(indented(diff_of_change(row, stat=True), " "))
        for kept in task_outcome(caller, task).kept:
            say(f"\n{escape_controls(kept)}")
    except Refused as refusal:
        warn(str(refusal))
    while (choice := _choose()) not in ("skip", "quit"):
        try:
            if _act(caller, row, choice):
                break
        except Refused as refusal:
            warn(str(refusal))
            if not any(each.task == task for each in waiting_changes(caller)):
                break
    say()
    return choice != "quit"


def _choose() -> str:
    while True:
        question = "\n[v]iew the diff, [a]ccept, [r]evise, [d]iscard, [s]kip or [q]uit"
        typed = typer.prompt(question, default="v").strip().lower()
        if choice := next((each for each in _CHOICES if typed and each.startswith(typed)), None):
            return choice


def _act(caller: Caller, row: ChangeRow, choice: str) -> bool:
    """Do what was chosen, and return whether that settles the change for now."""
    if choice == "accept":
        verdicts.accept_and_report(caller, row.task)
    elif choice == "revise" and (comment := typer.prompt("What is to be different", default="", show_default=False)):
        verdicts.revise_and_report(caller, row.task, comment)
    elif choice == "discard" and typer.confirm(f"Discard {row.task}?"):
        verdicts.discard_and_report(caller, row.task)
    else:
        if choice == "view":
            print_diff(diff_of_change(row))
        return False
    return True
