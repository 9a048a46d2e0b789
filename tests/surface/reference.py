"""The command reference, which is written from the commands' own help."""

from itertools import groupby
from pathlib import Path

import typer

from fleetlog.cli.main import COMMANDS, app

PAGE = Path(__file__).parents[2] / "docs/commands.md"
_OPENING = """# Commands

This page lists every command with its arguments and options, as `--help` does. If you are new, begin with
[the tutorial](tutorial.md).

```sh
fleetlog task add --help
```

<!-- `python -m tests.surface` writes this page from the code. -->
"""


def reference():
    root = typer.main.get_command(app)
    parts = [_OPENING, _entry("fleetlog", root, "##")]
    for subject, names in groupby(COMMANDS, key=lambda name: COMMANDS[name][0]):
        parts.append(f"## {subject}\n")
        parts += [entry for name in names for entry in _entries(f"fleetlog {name}", root.get_command(None, name))]
    return "\n".join(parts)


def _entries(name, command):
    if not command.hidden:
        yield _entry(name, command, "###")
        for child in command.list_commands(None) if hasattr(command, "list_commands") else ():
            yield from _entries(f"{name} {child}", command.get_command(None, child))


def _entry(name, command, level):
    shown = [each for each in command.params if not each.hidden]
    arguments = [_spelling(each) for each in shown if each.param_type_name == "argument"]
    rows = [
        f"| `{_spelling(each)}` | {_meaning(each)} |" for each in shown if each.param_type_name == "option" or each.help
    ]
    table = ["| Give | Meaning |", "|---|---|", *rows, ""] if rows else []
    return "\n".join([f"{level} `{' '.join((name, *arguments))}`", "", _as_text(command.help or ""), "", *table])


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        value = (parameter.metavar or parameter.name).upper().rstrip(".")
        if value.startswith("[") and value.endswith("]"):
            value = value[1:-1]
        value += "…" * (parameter.nargs == -1)
        return value if parameter.required else f"[{value}]"
    flags = ", ".join((*parameter.opts, *parameter.secondary_opts))
    value = parameter.metavar or parameter.opts[0].lstrip("-").rpartition("-")[2].upper()
    return flags if parameter.is_flag else f"{flags} {value.replace('|', '/')}"


def _meaning(parameter):
    choices, default = getattr(parameter.type, "choices", ()), parameter.default
    is_option = parameter.param_type_name == "option"
    sentences = (
        " ".join(_as_text(parameter.help or "").split()).replace("|", r"\|"),
        choices and f"One of {', '.join(f'`{each}`' for each in choices)}.",
        is_option and parameter.required and "Required.",
        parameter.multiple and "Can be repeated.",
        default not in (None, "", (), []) and not isinstance(default, bool) and f"Default: `{default}`.",
    )
    return " ".join(filter(None, sentences))


def _as_text(text):
    """Escape what Markdown would take for HTML, outside code spans."""
    pieces = text.strip().split("`")
    return "`".join(piece if number % 2 else piece.replace("<", "&lt;") for number, piece in enumerate(pieces))
