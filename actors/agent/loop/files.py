"""The built-in tools for files. Each one's docstring is what the model is told of it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace
from wcmatch import glob as patterns

from fleetlog.actors.agent.loop.tool import ToolOutput, read_picture, shortened
from fleetlog.actors.agent.loop.tool_policy import ToolPermissionChecker
from fleetlog.actors.agent.runners.program import run_captured
from fleetlog.actors.host.git import nul_separated
from fleetlog.actors.host.sandbox.git_view.config import parse_config, render_config, without_credentials
from fleetlog.actors.host.sandbox.git_view.layout import is_git_config
from fleetlog.actors.host.sandbox.git_view.tree import FileContent
from fleetlog.actors.host.sandbox.path_policy import open_regular_file
from fleetlog.actors.operations.chat.edit_diffs import edit_diff
from fleetlog.events.errors import Refused
from fleetlog.events.text import IMAGE_TYPES

MAX_FILE_BYTES = 10 * 2**20
_MOST_FILES = 200_000
_MOST_LISTED = 1000
_PASSED_OVER = {".git", "node_modules", ".venv", "__pycache__"}
_GLOB = patterns.GLOBSTAR | patterns.BRACE | patterns.DOTGLOB

Line = Annotated[int, Meta(ge=1, le=10**9)]
Pattern = Annotated[str, Meta(max_length=1000)]


def read(policy: ToolPermissionChecker, path: str, offset: Line = 1, limit: Line = 2000) -> ToolOutput:
    """Read a text file with its line numbers, from the line `offset`, or look at an image."""
    file = _regular_file(policy.path(path, "Read"))
    if file.suffix.lower() in IMAGE_TYPES:
        return ToolOutput(f"The image {file.name}.", pictures=(read_picture(file),))
    text = _config_without_credentials(file) if is_git_config(file) else _read_text(file, "replace")
    lines = text.removesuffix("\n").split("\n")
    shown: list[str] = []
    bytes_left = policy.max_bytes - 200
    for number, line in enumerate(lines[offset - 1 : offset - 1 + limit], offset):
        entry = f"{number}\t{shortened(line.removesuffix(chr(13)), policy.max_bytes // 2)}"
        bytes_left -= len(entry.encode()) + 1
        if bytes_left < 0 and shown:
            break
        shown.append(entry)
    following = offset + len(shown)
    if following <= len(lines) or not shown:
        hint = f" Go on with offset {following}." if shown else ""
        shown.append(f"[The file has {len(lines)} lines.{hint}]")
    return ToolOutput("\n".join(shown))


def write(policy: ToolPermissionChecker, path: str, content: str) -> str:
    """Create a file, or replace the whole of one."""
    file = policy.path(path, "Write", lambda file: edit_diff("write", {"path": str(file), "content": content}))
    if file.exists():
        _regular_file(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    return f"Wrote {_save(file, content):,} bytes to {file}."


def edit(policy: ToolPermissionChecker, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace the text `old` in a file by `new`. It must be there exactly once, unless replace_all is set."""

    def change(file: Path) -> str | None:
        current = None
        with suppress(Refused, OSError):  # the agent learns why only once it is allowed to
            current = _read_text(_regular_file(file), "replace")
        return edit_diff("edit", {"path": str(file), "old": old, "new": new, "replace_all": replace_all}, current)

    file = _regular_file(policy.path(path, "Edit", change))
    text = _read_text(file, "surrogateescape")
    if text.count("\r\n") == text.count("\n") > 0:  # `read` shows no carriage returns, and the file keeps them
        old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
    if not old or not (count := text.count(old)):
        raise Refused(f"That text is not in {file}. Read the file, and copy the text exactly.")
    if count > 1 and not replace_all:
        raise Refused(f"That text is in {file} {count} times. Give more of what is around it, or set replace_all.")
    if len(text) + count * (len(new) - len(old)) > 2 * MAX_FILE_BYTES:
        raise Refused("The file would be over 20 MiB. Use bash for that.")
    _save(file, text.replace(old, new))
    return f"Made {count} change{'s' if count > 1 else ''} in {file}."


def ls(policy: ToolPermissionChecker, path: str = ".") -> str:
    """List a folder. The names of folders end in a slash."""
    with os.scandir(policy.path(path, "List")) as entries:
        names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in islice(entries, _MOST_FILES))
    return _listing(names) or "The folder is empty."


def glob(policy: ToolPermissionChecker, pattern: Pattern, path: str = ".") -> str:
    """Find the files under a folder whose paths from there match a pattern, such as `src/**/*.{ts,tsx}`."""
    folder = policy.path(path, "Search")
    names = [_display_path(policy, file) for file in _matching(policy, folder, pattern, _GLOB)]
    return _listing(names) or "No file matches."


def grep(
    policy: ToolPermissionChecker, pattern: Pattern, path: str = ".", glob: Pattern = "*", ignore_case: bool = False
) -> ToolOutput:
    """Find the lines that match a regular expression, in a file or in the files under a folder that match `glob`."""
    if (start := policy.path(path, "Search")).is_dir():
        found = list(_matching(policy, start, glob, _GLOB | patterns.MATCHBASE))
    else:
        found = [_regular_file(start)]
    # It runs in the sandbox, unless a person allowed a path outside that.
    is_inside = policy.path_policy().can_read(start) and policy.request.is_sandboxed
    request = policy.request if is_inside else replace(policy.request, sandbox=None)
    commands, unread = _grep_commands(policy, found, ["-nIHsPi" if ignore_case else "-nIHsP", "-e", pattern])
    matches = []
    for argv, stdin in commands:
        # In a process of its own, where a pattern that never ends can be ended.
        printed, ended = run_captured(request, policy.cancel, argv, stdin, timedelta(minutes=1), network=False)
        if ended.how != "exited" or (ended.stderr and not printed):
            return ToolOutput(ended.stderr or "The search took over a minute. Narrow it.", is_error=True)
        matches.append(printed)
    return ToolOutput("\n".join(["\n".join(filter(None, matches)) or "No line matches.", *unread]))


class _Command(NamedTuple):
    argv: list[str]
    stdin: bytes


def _grep_commands(
    policy: ToolPermissionChecker, files: list[Path], options: list[str]
) -> tuple[list[_Command], list[str]]:
    """Return the commands that search files, and a remark on each file that cannot be searched.

    A git config is searched as `read` shows it.
    """
    configs = set(filter(is_git_config, files))
    names = nul_separated(_display_path(policy, file) for file in files if file not in configs)
    commands = [_Command(["xargs", "-0", "grep", *options, "--"], names)] if names else []
    unread = []
    for file in sorted(configs):
        name = _display_path(policy, file)
        try:
            text = _config_without_credentials(file)
            commands.append(_Command(["grep", *options, f"--label={name}"], text.encode()))
        except (Refused, OSError):
            unread.append(f"[{name} was not searched: it cannot be read as a git config]")
    return commands, unread


def _matching(policy: ToolPermissionChecker, folder: Path, pattern: str, flags: int) -> Iterator[Path]:
    """Yield the files under a folder that match a pattern. No link is followed, so nothing outside it is seen."""
    if not folder.is_dir():
        raise Refused(f"{folder} is not a folder.")
    try:
        matcher = patterns.compile(pattern.removeprefix(f"{folder}/").removeprefix("./"), flags=flags)
    except Exception as error:  # noqa: BLE001 - the library has no common class for them
        raise Refused(f"That is not a usable pattern: {error}") from None
    closed = set(policy.path_policy().closed)
    seen = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _PASSED_OVER and Path(parent, name) not in closed)
        seen += len(names) + 1
        if seen > _MOST_FILES or policy.cancel.reason:
            raise Refused(f"{folder} has over {_MOST_FILES:,} files. Search a folder further down.")
        for file in (Path(parent, name) for name in sorted(names)):
            is_wanted = matcher.match(str(file.relative_to(folder))) and file not in closed
            if is_wanted and file.is_file() and not file.is_symlink():
                yield file


def _display_path(policy: ToolPermissionChecker, file: Path) -> str:
    return str(file.relative_to(policy.workdir) if file.is_relative_to(policy.workdir) else file)


def _listing(names: list[str]) -> str:
    lines = names[:_MOST_LISTED]
    if len(names) > _MOST_LISTED:
        lines.append(f"[and {len(names) - _MOST_LISTED:,} more]")
    return "\n".join(lines)


def _regular_file(file: Path) -> Path:
    if not file.is_file():
        raise Refused(f"{file} is {'not a regular file' if file.exists() else 'not there'}. `ls` lists a folder.")
    return file


def _read_text(file: Path, errors: str) -> str:
    with open_regular_file(file) as source:
        body = source.read(MAX_FILE_BYTES + 1)
    if len(body) > MAX_FILE_BYTES:
        raise Refused(f"{file} is over 10 MiB. Use grep, or bash.")
    if b"\0" in body:
        raise Refused(f"{file} is not a text file. Use bash.")
    return body.decode(errors=errors)


def _config_without_credentials(file: Path) -> str:
    text = _read_text(file, "replace")
    try:
        return render_config(without_credentials(parse_config(FileContent(text.encode())))).content.decode()
    except ValueError:
        raise Refused(f"Git cannot read {file}, so its credentials cannot be left out. Ask its owner.") from None


def _save(file: Path, text: str) -> int:
    with open_regular_file(file, writes=True) as sink:
        return sink.write(text.encode(errors="surrogateescape"))
