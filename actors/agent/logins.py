"""The operator's login to an agent CLI, as a sandboxed run has it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fleetlog.actors.host.sandbox.lending import lent

# For each CLI: the variable that moves its folder, where that usually is, and its login file.
_LOGINS = {
    "claude": ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    "codex": ("CODEX_HOME", ".codex", "auth.json"),
    "opencode": ("XDG_DATA_HOME", ".local/share", "opencode/auth.json"),
}


def shared_login(runner: str, env: Mapping[str, str], home: Path) -> AbstractContextManager[None]:
    """Keep the login current in `home`, the host's folder that the sandbox has as its home."""
    if runner not in _LOGINS:
        return nullcontext()
    variable, usual, name = _LOGINS[runner]
    if not (original := Path(env.get(variable) or Path(env.get("HOME", "/"), usual), name)).is_file():
        return nullcontext()
    (copy := home / usual / name).parent.mkdir(parents=True, exist_ok=True)
    return lent({copy.resolve(): original})
