"""Hooks in Claude Code's format, as the built-in loop reads them from the layers' settings."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct, field

from fleetlog.actors.host.sandbox.home.view import is_credential_file
from fleetlog.actors.instance.assets.layers import CLAUDE, CLAUDE_PROJECT, ConfigLayer, table_in
from fleetlog.actors.instance.assets.reading import read_table
from fleetlog.events.errors import Refused

HOOK_EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "SubagentStop",
)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s;&|])+""")
_SCRIPTS = (".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_FILES = {
    CLAUDE: ("settings.json",),
    CLAUDE_PROJECT: (".claude/settings.json", ".claude/settings.local.json"),
    "org": (".claude/settings.json",),
    "instance": (".claude/settings.json",),
}


class _WrittenHook(Struct):
    type: str
    command: str = ""
    timeout: float = 600
    condition: str = field(name="if", default="")


class _WrittenGroup(Struct):
    hooks: list[_WrittenHook]
    matcher: str | None = None


class Hook(Struct, frozen=True, kw_only=True):
    """A shell command that is run at an event, for what its matcher names."""

    event: str
    matcher: str
    condition: str  # a permission rule, such as Bash(git *)
    command: str
    timeout_s: float
    is_the_projects: bool  # and so one that an agent can write

    def matches(self, subject: str) -> bool:
        """Say whether it is for a tool. A matcher is a list of names, or else a regular expression."""
        if self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return subject in re.split(r" *[|,] *", self.matcher)
        return bool(re.search(self.matcher, subject))

    def scripts(self, home: str) -> list[Path]:
        """Return the operator's programs that its command starts, which a sandbox must show.

        A file that it only reads or sources is not among them, since that is where a hook's secrets are.
        """
        words = ["", *(word.strip("'\"") for word in _WORD.findall(self.command))]
        named = (word for before, word in pairwise(words) if before not in (".", "source", "<"))
        paths = (Path(re.sub(r'^(~|\$HOME|\$\{HOME\})"?/', lambda _: f"{home}/", word)) for word in named)
        programs = [] if self.is_the_projects else filter(_is_a_program, paths)
        return [each.parent if each.parent.name == "hooks" else each for each in programs]  # with their helpers


def _is_a_program(file: Path) -> bool:
    is_there = file.is_absolute() and os.path.isfile(file) and not is_credential_file(file.resolve().name)  # noqa: PTH113
    return is_there and (file.suffix in _SCRIPTS or os.access(file, os.X_OK))


def read_hooks(layers: Sequence[ConfigLayer]) -> tuple[list[Hook], list[str]]:
    """Return the layers' hooks, and a sentence on any that is not run. Raises Refused: a hook can be a guard."""
    hooks, unused = list[Hook](), list[str]()
    files = {layer.root / name: layer for layer in layers for name in _FILES.get(layer.name, ())}
    for file, layer in files.items():
        settings = read_table(file) if layer.may_read(file) else {}
        is_the_projects = layer.name == CLAUDE_PROJECT
        if settings.get("disableAllHooks") is True and not is_the_projects:
            return [], []
        for event, matcher, written in _hooks_in(file, table_in(settings, "hooks")):
            if event in HOOK_EVENTS and written.type == "command":
                hook = Hook(
                    event=event,
                    matcher=matcher,
                    condition=written.condition,
                    command=written.command,
                    timeout_s=min(max(written.timeout, 1), 3600),
                    is_the_projects=is_the_projects,
                )
                hooks.append(hook)
            elif event in HOOK_EVENTS:
                unused.append(f"{event} ({written.type})")
    note = f"The built-in loop runs only hooks of the type `command`, and so not: {', '.join(unused)}."
    return hooks, [note] if unused else []


def _hooks_in(file: Path, table: dict[str, object]) -> Iterator[tuple[str, str, _WrittenHook]]:
    try:
        for event, groups in msgspec.convert(table, dict[str, list[_WrittenGroup]], strict=False).items():
            if meant := next((each for each in HOOK_EVENTS if each.lower() == event.lower() and each != event), None):
                raise Refused(f"{file} has hooks for {event}, which would never run. Write {meant}.")
            for group in groups:
                if (matcher := (group.matcher or "").strip()) != "*":
                    re.compile(matcher)
                yield from ((event, matcher, hook) for hook in group.hooks)
    except (msgspec.ValidationError, re.error) as error:
        raise Refused(
            f"The hooks in {file} cannot be read: {error}. Write them as Claude Code's manual does."
        ) from None
