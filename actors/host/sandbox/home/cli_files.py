"""An agent CLI's own instructions, settings, hooks and skills."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from fleetlog.actors.host.sandbox.home.tool_settings import add_settings_file
from fleetlog.actors.host.sandbox.home.tools import ToolFinder
from fleetlog.actors.host.sandbox.home.view import HomeView, is_credential_file
from fleetlog.events.errors import Refused


class CliFiles(Struct, frozen=True):
    """What one CLI reads in a home, by the usual places. Its login and its history are not among them."""

    settings: tuple[str, ...]
    instructions: tuple[str, ...]
    authored: tuple[str, ...]  # hooks, skills and the like
    installed: tuple[str, ...] = ()
    above_a_project: tuple[str, ...] = ()  # instructions that it looks for in each folder above


def _under(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


_CLIS = {
    "claude": CliFiles(
        settings=_under(".claude", "settings.json plugins/installed_plugins.json plugins/known_marketplaces.json"),
        instructions=(".claude/CLAUDE.md",),
        authored=_under(".claude", "hooks scripts skills commands agents rules output-styles"),
        installed=_under(".claude", "plugins/cache plugins/marketplaces local"),
        above_a_project=("CLAUDE.md", "CLAUDE.local.md"),
    ),
    "codex": CliFiles(
        settings=_under(".codex", "config.toml *.config.toml hooks.json"),
        instructions=_under(".codex", "AGENTS.md AGENTS.override.md"),
        # It writes its own skills beside the operator's, so those are shown one by one.
        authored=(*_under(".codex", "hooks prompts rules agents skills/*"), ".agents/skills"),
        installed=(".codex/plugins/cache",),
    ),
    "opencode": CliFiles(
        settings=_under(".config/opencode", "opencode.json opencode.jsonc"),
        instructions=(".config/opencode/AGENTS.md", ".claude/CLAUDE.md"),
        authored=_under(".config/opencode", "agent agents command commands skill skills"),
    ),
}
# Commands in Claude Code's settings that fetch a key, and so would move a run to paid use.
_KEY_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper")
_CLAUDES_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_IMPORT = re.compile(r"(?<!\S)@([~\w./-]+\w)")
_IMPORT_DEPTH = 5
_COMMAND = re.compile(r'^\s*"?(?:command|notify)"? *[:=] *(.*)$', re.M)


def add_cli_files(view: HomeView, tools: ToolFinder, runner: str, workdir: Path) -> None:
    if not (files := _CLIS.get(runner)):
        return
    places = view.places
    for pattern in (*files.authored, *files.installed):
        for actual, usual in places.matching(pattern):
            if tools.add_folder(actual, is_authored=pattern in files.authored):
                view.link(usual, actual)
    for actual, usual in (pair for pattern in files.settings for pair in places.matching(pattern)):

        def without_key_helpers(table: dict[str, Any], file: Path = actual) -> dict[str, Any]:
            _must_not_lose_a_gateways_key(file, table, places.env)
            view.withhold(file, [name for name in _KEY_HELPERS if name in table], "ANTHROPIC_API_KEY")
            return {name: value for name, value in table.items() if name not in _KEY_HELPERS}

        if text := add_settings_file(view, actual, usual, trim=without_key_helpers):
            tools.add_named_in(text.replace('\\"', '"'))
            _add_imports(view, actual, " ".join(f"@{each}" for each in re.findall(r'"([^"\s]+\.md)"', text)), 0)
            for path in places.named_in(" ".join(_COMMAND.findall(text)).replace('\\"', '"')):
                if os.path.exists(path) and not view.has(path):  # noqa: PTH110
                    view.needed[path] = actual
    for actual, usual in (pair for pattern in files.instructions for pair in places.matching(pattern)):
        _add_instructions(view, actual, usual, _IMPORT_DEPTH)
    for file in (folder / name for folder in workdir.parents for name in files.above_a_project):
        # Another run may have written it, so it leads to nothing outside its own folder.
        if Path(os.path.realpath(file)).is_relative_to(file.parent):
            _add_instructions(view, file, file, _IMPORT_DEPTH, within=file.parent)


def _must_not_lose_a_gateways_key(file: Path, settings: dict[str, Any], granted: Mapping[str, str]) -> None:
    """Without its key, Claude Code would send the gateway the operator's subscription token."""
    own = settings.get("env", {})
    keys = [name for name in _CLAUDES_KEYS if own.get(name)] + [_CLAUDES_KEYS[0]] * ("apiKeyHelper" in settings)
    is_granted = any(map(granted.get, (*_CLAUDES_KEYS, "CLAUDE_CODE_OAUTH_TOKEN")))
    if keys and not is_granted and (own.get("ANTHROPIC_BASE_URL") or granted.get("ANTHROPIC_BASE_URL")):
        raise Refused(
            f"{file} has the key of a model gateway, and a sandbox is shown no key. Put {keys[0]} in .env, and run"
            f" `fleetlog config set agents.{granted.get('FLEETLOG_AGENT', 'NAME')}.env.{keys[0]} '${{{keys[0]}}}'`."
        )


def _add_instructions(view: HomeView, file: Path, usual: Path, depth: int, within: Path = Path("/")) -> None:
    if (text := view.read(file)) is not None:
        view.rewrite(file, (scrubber := SecretScrubber()).script(text), usual)
        view.withhold(file, scrubber.removed)
        if depth:
            _add_imports(view, file, text, depth - 1, within)


def _add_imports(view: HomeView, file: Path, text: str, depth: int, within: Path = Path("/")) -> None:
    """The pages that instructions take in with `@path`, of those in one folder."""
    for typed in _IMPORT.findall(text):
        page = Path(os.path.normpath(view.places.home / typed[2:] if typed[:2] == "~/" else file.parent / typed))
        is_new = (real := Path(os.path.realpath(page))) not in view.rewritten and real.is_relative_to(within)
        if is_new and page.suffix in (".md", ".txt") and not is_credential_file(page.name):
            _add_instructions(view, page, page, depth, within)


def claudes_state(view: HomeView, tools: ToolFinder, folders: Sequence[Path]) -> str:
    """A ~/.claude.json that trusts these folders, with the operator's MCP servers and none of their history."""
    file = (view.places.named_by("CLAUDE_CONFIG_DIR") or view.places.home) / ".claude.json"
    # A home that ends with the run would have Claude Code ask these at every start.
    projects: dict[str, Any] = {str(folder): {"hasTrustDialogAccepted": True} for folder in folders}
    state, scrubber = {"hasCompletedOnboarding": True, "projects": projects}, SecretScrubber()
    try:
        with suppress(FileNotFoundError):
            found = json.loads(file.read_bytes())
            state |= scrubber.table({name: found[name] for name in ("mcpServers", "theme") if name in found})
            for folder, answers in projects.items():
                own = found.get("projects", {}).get(folder, {})
                answers |= scrubber.table({name: value for name, value in own.items() if name.endswith("Servers")})
    except (OSError, ValueError, AttributeError, TypeError):
        view.problems[file] = "cannot be read as JSON"
    view.withhold(file, scrubber.removed)
    tools.add_named_in(text := json.dumps(state))
    return text
