"""The `task add` and `task update` commands, which take the same options."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.board import describe_timing
from fleetlog.actors.operations.tasks.drafts import TaskDraft, typed_draft
from fleetlog.actors.operations.tasks.editing import add_task, update_task
from fleetlog.actors.operations.tasks.placing import checkout_warnings, own_directory_note
from fleetlog.cli.arguments import Format, count, money, text_or_stdin
from fleetlog.cli.context import as_caller, warn_of_secrets
from fleetlog.cli.output import note, print_json, say, warn
from fleetlog.events.tasks import NotifyOn

commands = typer.Typer()

Agent = Annotated[str | None, typer.Option(help="Whose list it is in. Any agent takes it if left out.")]
List = Annotated[str | None, typer.Option("--list", help="A list that no agent works, for outside workers.")]
Notes = Annotated[str | None, typer.Option(help="The prompt, or - for standard input.")]
Priority = Annotated[Literal["high", "medium", "unset", "none", "low"] | None, typer.Option(case_sensitive=False)]
Star = Annotated[bool | None, typer.Option("--star/--no-star", help="A starred task goes first, and past the gate.")]
Due = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2h, tomorrow at 9 or an ISO time.")]
Repeat = Annotated[str | None, typer.Option(help='Such as daily, "every 2 weeks", "weekdays at 9", or cron.')]
FromCompletion = Annotated[bool | None, typer.Option("--from-completion/--from-due", help="What a repeat counts from.")]
After = Annotated[list[str] | None, typer.Option(metavar="ID", help="A task that must be done first.")]
Files = Annotated[list[str] | None, typer.Option("--file", metavar="PATH", help="A file or folder that it locks.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="A word to find it by.")]
Project = Annotated[Path | None, typer.Option(metavar="DIR", help="The git repository around you if left out.")]
Notify = Annotated[NotifyOn | None, typer.Option(case_sensitive=False, help="When to announce its end.")]
Signal = Annotated[bool | None, typer.Option("--signal/--no-signal", help="Whether a run must end with TASK_DONE.")]
Script = Annotated[str | None, typer.Option(metavar="NAME", help="Run this entry of the scripts, and no model.")]
Model = Annotated[str | None, typer.Option(help="A model or a slot, such as small, in place of the agent's own.")]
MaxUsd = Annotated[float | None, typer.Option(parser=money, metavar="USD", help="The most that all its runs may cost.")]
MaxTokens = Annotated[
    int | None, typer.Option(parser=count, metavar="N", help="The most tokens that all its runs may use.")
]
InPlace = Annotated[
    bool | None,
    typer.Option("--in-place/--worktree", help="Work in the checkout itself, with no review. `undo` works."),
]
Branch = Annotated[
    str | None, typer.Option(help="The branch to start from and merge into. The current one if left out.")
]


@commands.command()
def add(
    ctx: typer.Context,
    title: Annotated[str, typer.Argument(help="What is to be done, or - for standard input.")],
    agent: Agent = None,
    notes: Notes = None,
    priority: Priority = None,
    starred: Star = None,
    due: Due = None,
    repeat: Repeat = None,
    from_completion: FromCompletion = None,
    after: After = None,
    files: Files = None,
    tags: Tags = None,
    list_name: List = None,
    project: Project = None,
    notify_on: Notify = None,
    expects_signal: Signal = None,
    script: Script = None,
    model: Model = None,
    max_usd: MaxUsd = None,
    max_tokens: MaxTokens = None,
    in_place: InPlace = None,
    branch: Branch = None,
    output: Format = "text",
) -> None:
    """Put a task on the board, and print its id."""
    with as_caller(starts_work=True) as caller:
        draft = _draft(caller, ctx.params)
        task = add_task(caller, draft, Path.cwd())
        warn_of_secrets(caller, draft.title or None, draft.notes or None, agent=agent)
        for warning in checkout_warnings(caller, task):
            warn(warning)
        if sys.stderr.isatty() and (where := own_directory_note(caller, task, Path.cwd())):
            note(where)
        if (draft.due or draft.repeat) and (timing := describe_timing(caller, task)):
            note(timing)
    if output == "json":
        print_json({"id": task})
    else:
        say(task)


@commands.command()
def update(
    ctx: typer.Context,
    task: str,
    title: Annotated[str | None, typer.Option(help="A new title.")] = None,
    agent: Agent = None,
    notes: Notes = None,
    priority: Priority = None,
    starred: Star = None,
    due: Due = None,
    repeat: Repeat = None,
    from_completion: FromCompletion = None,
    after: After = None,
    files: Files = None,
    tags: Tags = None,
    list_name: List = None,
    project: Project = None,
    notify_on: Notify = None,
    expects_signal: Signal = None,
    script: Script = None,
    model: Model = None,
    max_usd: MaxUsd = None,
    max_tokens: MaxTokens = None,
    in_place: InPlace = None,
    branch: Branch = None,
) -> None:
    """Change a task. --after, --file and --tag replace what it had. An empty value clears, as 0 does a cap."""
    with as_caller() as caller:
        draft = _draft(caller, ctx.params)
        if draft == TaskDraft():
            ctx.fail("Nothing to change. Give an option, such as --priority high.")
        update_task(caller, task, draft, Path.cwd())
        warn_of_secrets(caller, draft.title or None, draft.notes or None, agent=agent)
        if (draft.due or draft.repeat) and (timing := describe_timing(caller, task)):
            say(timing)


def _draft(fleet: OpenInstance, params: dict[str, Any]) -> TaskDraft:
    """Build a draft from the options that were given. One that was left out stays unset."""
    renamed = {**params, "list": params["list_name"]}
    given = {name: value for name in TaskDraft.__struct_fields__ if (value := renamed[name]) not in (None, (), [])}
    for name, value in given.items():
        if name in ("title", "notes"):
            given[name] = text_or_stdin(value)
        elif name in ("max_usd", "max_tokens") and "task" in params:
            given[name] = value or None
    return typed_draft(fleet, given)
