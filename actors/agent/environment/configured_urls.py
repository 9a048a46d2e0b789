"""The URLs that the operator's variables and settings files name: models, proxies, MCP servers and registries."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.runners.spec import CliSettingsSources
from fleetlog.actors.host.sandbox.home.cli_files import json_with_comments
from fleetlog.actors.host.sandbox.home.places import OperatorHome
from fleetlog.actors.host.sandbox.home.tool_settings import settings_files
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.instance.assets.runner_settings import Table

_MOST_JSONC_CHARACTERS = 2**17

# Each is matched against a variable's name, or against the path of a key in a table.
_MODEL = re.compile(r"(^|[._])(base_?url|api_base)$", re.IGNORECASE)
_PROXY = re.compile(r"(^|\.)(https?|all)_proxy$", re.IGNORECASE)
_SERVER = re.compile(r"^mcp(_?servers)?\..*\.url$", re.IGNORECASE)
_REGISTRY = re.compile(r"(^|\.)(\w*(registry|index|mirror|find_links)\w*|goproxy|npm_config_\w*proxy)$", re.IGNORECASE)
_URL = re.compile(r"https?://[^\s\"',|<]+")
_COMMENT_LINE = re.compile(r"^\s*[#;].*", re.MULTILINE)


@dataclass(frozen=True)
class TrustedSettingsFiles:
    """The operator's settings files. One that the agent can write is not read, or it could grant itself any port."""

    env: Mapping[str, str]
    path_policy: PathPolicy
    is_trusted: bool  # False where the home is one that the agent writes

    def texts(self, files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
        """Yield each of the files that exists and that the agent cannot write or redirect, with its text."""
        if not self.is_trusted:
            return
        for file in files:
            with suppress(OSError, RuntimeError):
                if (
                    file.is_file()
                    and not self.path_policy.can_redirect(file)
                    and not self.path_policy.can_write(file.resolve())
                ):
                    yield file, file.read_text("utf-8-sig", errors="replace")

    def settings_of(self, cli: CliSettingsSources) -> Iterator[Table]:
        """Yield a CLI's parsed settings, from each of its files and from its variable."""
        for file, text in self.texts(each.path(self.env) for each in cli.files):
            with suppress(ValueError, RecursionError):  # the CLI says what is wrong with it
                yield tomllib.loads(text) if file.suffix == ".toml" else _jsonc(text)
        with suppress(ValueError, RecursionError):
            yield _jsonc(self.env.get(cli.json_variable, "{}") if cli.json_variable else "{}")


def model_urls(cli: CliSettingsSources, files: TrustedSettingsFiles, layered: Table) -> Iterator[str]:
    """Yield the URLs of model servers."""
    for key, value in _entries(cli, files, layered):
        if _MODEL.search(key):
            yield value
        elif url := cli.implied_url(key, value):
            yield url


def other_urls(cli: CliSettingsSources, files: TrustedSettingsFiles, layered: Table) -> Iterator[str]:
    """Yield the URLs of proxies, MCP servers and package registries."""
    for key, value in _entries(cli, files, layered):
        if _PROXY.search(key):
            yield value if "://" in value else f"http://{value}"
        elif _SERVER.search(key) or _REGISTRY.search(key):
            yield from _URL.findall(value)
    # mise's settings are left out, since they hold the variables of projects, a database's address among them.
    layout = OperatorHome(Path(files.env.get("HOME", "/")), files.env)
    for _, text in files.texts(file for file, _, _ in settings_files(layout) if "mise" not in file.parts[-3:]):
        yield from _URL.findall(_COMMENT_LINE.sub("", text))


def _entries(cli: CliSettingsSources, files: TrustedSettingsFiles, layered: Table) -> Iterator[tuple[str, str]]:
    for table in (dict(files.env), layered, *files.settings_of(cli)):
        yield from _strings(table)


def _strings(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in nested tables, with the dotted path of its key."""
    if isinstance(value, str) and value:
        yield path, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, f"{path}.{key}" if path else key)


def _jsonc(text: str) -> Table:
    """Parse JSON that may have comments, unless it is long: that parser is slow, and .claude.json has megabytes."""
    found = json_with_comments(text) if len(text) < _MOST_JSONC_CHARACTERS else json.loads(text)
    return found if isinstance(found, dict) else {}
