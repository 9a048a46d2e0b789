"""The `completion` command, and the answers to a shell's requests for completions."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NoReturn

import typer
from typer._click.shell_completion import CompletionItem
from typer.completion import completion_init, get_completion_script, shell_complete  # type: ignore[attr-defined]

from fleetlog.events.errors import Refused

app = typer.Typer()
_VARIABLE = "_FLEETLOG_COMPLETE"
_NAMES = {"agent": "agents", "agents": "agents", "task": "tasks", "tasks": "tasks", "after": "tasks", "ref": "tasks"}


@app.command()
def completion(shell: Literal["bash", "zsh", "fish"]) -> None:
    """Print a shell's completion script. For bash, put this in ~/.bashrc: eval "$(fleetlog completion bash)"."""
    print(get_completion_script(prog_name="fleetlog", complete_var=_VARIABLE, shell=shell))


def print_completions(root: Any) -> NoReturn:
    """Print the completions that the shell asks for, and exit."""
    from fleetlog.cli.main import COMMANDS

    def commands(_ctx: Any, typed: str) -> list[Any]:
        """Complete commands by name alone, since their help would load every command."""
        return [
            CompletionItem(name)
            for name in (*COMMANDS, "--root", "--version", "--help")
            if name.startswith(typed) and (typed or name[0] != "-")
        ]

    load = root.get_command
    root.shell_complete = commands
    root.get_command = lambda ctx, name: _with_names(load(ctx, name)) if name in COMMANDS else None
    completion_init()
    sys.exit(shell_complete(root, {}, "fleetlog", _VARIABLE, os.environ[_VARIABLE]))


def _with_names(command: Any, group: str = "") -> Any:
    """Have the parameters of a command and its subcommands complete agents' names and tasks' ids."""
    for parameter in command.params:
        is_an_agent = group == "agent" and parameter.name == "name" and command.name != "create"
        kind = "agents" if is_an_agent else _NAMES.get(parameter.name)
        if kind:
            parameter.shell_complete = lambda ctx, typed, kind=kind: list(_matching_names(ctx, kind, typed))
    for inner in getattr(command, "commands", {}).values():
        _with_names(inner, group or command.name)
    return command


def _matching_names(ctx: Any, kind: str, typed: str) -> Iterator[Any]:
    """Yield the matching names or ids, but no titles: anyone can write those, and zsh's script evaluates its input."""
    from fleetlog.actors.instance.locate import locate
    from fleetlog.actors.operations.caller import open_caller
    from fleetlog.events.log.folds import fold
    from fleetlog.events.rules.tasks.board import Board

    root = ctx.find_root().params.get("root")
    with suppress(Refused, OSError), open_caller(locate(Path(root) if root else None)) as caller:
        tasks = fold(caller.log, Board()).tasks if kind == "tasks" else {}
        names = caller.settings.agents if kind == "agents" else [name for name, task in tasks.items() if not task.issue]
        yield from (CompletionItem(name) for name in names if name.lower().startswith(typed.lower()))
