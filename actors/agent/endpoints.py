"""The URLs that the operator's variables and settings files name: models, proxies, MCP servers and registries."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.host.sandbox.reach import Reach
from fleetlog.actors.instance.assets.runner_settings import Table

Place = tuple[str, str, str]  # the variable that moves a folder, where that is in a home, and a file in it

_SETTINGS: dict[str, list[Place]] = {
    "claude": [("CLAUDE_CONFIG_DIR", ".claude", "settings.json"), ("CLAUDE_CONFIG_DIR", "", ".claude.json")],
    "codex": [("CODEX_HOME", ".codex", "config.toml")],
    "opencode": [
        *(("XDG_CONFIG_HOME", ".config", f"opencode/opencode.{kind}") for kind in ("json", "jsonc")),
        ("OPENCODE_CONFIG", ".config/opencode/config.json", ""),
    ],
}
_MANAGED = {"claude": "/etc/claude-code/managed-settings.json", "codex": "/etc/codex/config.toml"}
_REGISTRY_FILES: list[Place] = [
    *(("HOME", "", name) for name in (".npmrc", ".yarnrc", ".yarnrc.yml", ".pip/pip.conf", ".condarc")),
    *(("XDG_CONFIG_HOME", ".config", name) for name in ("pip/pip.conf", "uv/uv.toml", "go/env")),
    ("CARGO_HOME", ".cargo", "config.toml"),
    ("PIP_CONFIG_FILE", "/etc/pip.conf", ""),
]
_CODEX_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}

# Each is matched against a variable's name, or against the path of a key in a table.
_MODEL = re.compile(r"(^|[._])(base_?url|api_base)$", re.IGNORECASE)
_PROXY = re.compile(r"(^|\.)(https?|all)_proxy$", re.IGNORECASE)
_SERVER = re.compile(r"^mcp(_?servers)?\..*\.url$", re.IGNORECASE)
_REGISTRY = re.compile(r"(^|\.)(\w*(registry|index|mirror|find_links)\w*|goproxy|npm_config_\w*proxy)$", re.IGNORECASE)
_URL = re.compile(r"https?://[^\s\"',|]+")
_COMMENT_LINE = re.compile(r"^\s*[#;].*", re.MULTILINE)
_JSONC_EXTRAS = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


@dataclass(frozen=True)
class OwnFiles:
    """The operator's settings files. One that the agent can write is not read, or it could grant itself any port."""

    env: Mapping[str, str]
    reach: Reach
    is_trusted: bool  # False where the home is one that the agent writes

    def texts(self, places: list[Place]) -> Iterator[tuple[Path, str]]:
        for variable, usual, name in places if self.is_trusted else ():
            file = Path(self.env.get(variable) or Path(self.env.get("HOME", "/"), usual), name)
            with suppress(OSError, RuntimeError):
                if file.is_file() and not self.reach.steers(file) and not self.reach.holds(file.resolve()):
                    yield file, file.read_text(errors="replace")

    def settings_of(self, runner: str) -> Iterator[Table]:
        managed = [("", _MANAGED[runner], "")] if runner in _MANAGED else []
        for file, text in self.texts([*_SETTINGS.get(runner, ()), *managed]):
            with suppress(ValueError, RecursionError):  # the CLI says what is wrong with it
                yield tomllib.loads(text) if file.suffix == ".toml" else _jsonc(text)
        with suppress(ValueError, RecursionError):
            yield _jsonc(self.env.get("OPENCODE_CONFIG_CONTENT", "{}") if runner == "opencode" else "{}")


def model_urls(runner: str, files: OwnFiles, layered: Table) -> Iterator[str]:
    for key, value in _entries(runner, files, layered):
        if _MODEL.search(key):
            yield value
        elif key.endswith(("model_provider", "oss_provider")) and value in _CODEX_PROVIDERS:
            yield _CODEX_PROVIDERS[value]


def other_urls(runner: str, files: OwnFiles, layered: Table) -> Iterator[str]:
    """The URLs of proxies, MCP servers and package registries."""
    for key, value in _entries(runner, files, layered):
        if _PROXY.search(key):
            yield value if "://" in value else f"http://{value}"
        elif _SERVER.search(key) or _REGISTRY.search(key):
            yield from _URL.findall(value)
    for _, text in files.texts(_REGISTRY_FILES):
        yield from _URL.findall(_COMMENT_LINE.sub("", text))


def _entries(runner: str, files: OwnFiles, layered: Table) -> Iterator[tuple[str, str]]:
    for table in (dict(files.env), layered, *files.settings_of(runner)):
        yield from _strings(table)


def _strings(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Each string in nested tables, with the dotted path of its key."""
    if isinstance(value, str) and value:
        yield path, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, f"{path}.{key}" if path else key)


def _jsonc(text: str) -> Table:
    """Parse JSON that may have comments and trailing commas."""
    for extra in (_JSONC_EXTRAS, _TRAILING_COMMA):
        text = extra.sub(lambda match: match[1] or "", text)
    found = json.loads(text)
    return found if isinstance(found, dict) else {}
