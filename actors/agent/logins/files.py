"""Where each agent CLI keeps its login, and how to keep that login's secrets out of what a run prints."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleetlog.actors.host.sandbox.credentials import read_login

# For each CLI: the variable that moves its folder, where that usually is, and its login file.
LOGIN_FILES = {
    "claude": ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    "codex": ("CODEX_HOME", ".codex", "auth.json"),
    "opencode": ("XDG_DATA_HOME", ".local/share", "opencode/auth.json"),
}
_SECRET_FIELD = re.compile(r"(token|key|secret|^access|^refresh)$", re.IGNORECASE)
_SHORTEST_SECRET = 16  # a shorter key is a placeholder, such as "ollama", and would mask a word


def login_file(runner: str, env: Mapping[str, str]) -> Path:
    """Return the real path of the file that the CLI reads outside a sandbox."""
    variable, usual, name = LOGIN_FILES[runner]
    return Path(env.get(variable) or Path(env.get("HOME", "/"), usual), name).resolve()


class LoginMask:
    """Masks every token that a login file has held since the run began. They change too often for the log to know."""

    def __init__(self, runner: str, env: Mapping[str, str]) -> None:
        self._file = login_file(runner, env)
        self._secrets = set(_secrets_in(read_login(self._file)))

    def __call__(self, text: str) -> str:
        self._secrets.update(_secrets_in(read_login(self._file)))
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text


def _secrets_in(value: object) -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, str) and len(inner) >= _SHORTEST_SECRET and _SECRET_FIELD.search(name):
            yield inner
        yield from _secrets_in(inner)
