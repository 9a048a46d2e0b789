"""Where things are in a home, and the variables that move them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from fleetlog.events.runners import RUNNER_TRAITS

# Folders that tools write to, by their usual place. A sandbox has each there, and does not get the variable.
WRITTEN_FOLDERS = {
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".cache": "XDG_CACHE_HOME",
    **{cli.home_folder: cli.home_variable for cli in RUNNER_TRAITS.values() if cli.home_folder and cli.home_variable},
    ".cargo": "CARGO_HOME",
    ".gradle": "GRADLE_USER_HOME",
    "go": "GOPATH",
}
# Folders that hold installed versions, by their usual place. A sandbox has each where the operator has it.
INSTALL_FOLDERS = {
    ".local/share/uv/python": "UV_PYTHON_INSTALL_DIR",
    ".local/share/uv/tools": "UV_TOOL_DIR",
    ".local/share/pipx": "PIPX_HOME",
    ".local/share/mise": "MISE_DATA_DIR",
    ".local/share/fnm": "FNM_DIR",
    ".local/share/pnpm": "PNPM_HOME",
    ".pyenv": "PYENV_ROOT",
    ".nvm": "NVM_DIR",
    ".volta": "VOLTA_HOME",
    ".bun": "BUN_INSTALL",
    ".rustup": "RUSTUP_HOME",
    ".asdf": "ASDF_DATA_DIR",
    ".rbenv": "RBENV_ROOT",
    ".sdkman": "SDKMAN_DIR",
    ".virtualenvs": "WORKON_HOME",
    ".oh-my-zsh": "ZSH",
}
_MOVABLE = sorted((WRITTEN_FOLDERS | INSTALL_FOLDERS).items(), key=lambda pair: -len(pair[0]))
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)")
_PATH_IN_TEXT = re.compile(r"(?<![\w./~$-])[~/][\w./@+~-]+")


class EnvOverridablePath(Struct, frozen=True):
    """A file in a folder that a variable may move. The folder's usual place is in the home, unless it is absolute."""

    folder: str
    name: str
    moved_by: str = ""

    def path(self, env: Mapping[str, str]) -> Path:
        return Path(env.get(self.moved_by) or Path(env.get("HOME", "/"), self.folder), self.name)


@dataclass(frozen=True)
class OperatorHome:
    """The operator's home, and the environment that may have moved parts of it."""

    home: Path
    env: Mapping[str, str]

    def actual(self, usual: str) -> Path:
        """Return where the operator has what usually lies at this path in a home."""
        for folder, variable in _MOVABLE:
            if f"{usual}/".startswith(f"{folder}/") and (moved := self.env_path(variable)):
                return moved / usual.removeprefix(folder).lstrip("/")
        return self.home / usual

    def matching(self, pattern: str) -> Iterator[tuple[Path, Path]]:
        """Yield each actual path that fits a usual one with wildcards, and its usual place. Dangling links count."""
        fixed = pattern.partition("*")[0].rpartition("/")[0] if "*" in pattern else pattern
        base = self.actual(fixed)
        try:
            found = sorted(base.glob(pattern.removeprefix(fixed).lstrip("/"))) if "*" in pattern else [base]
        except OSError:
            return
        for path in found:
            if path == base or not path.name.startswith("."):
                yield path, self.home / fixed / path.relative_to(base)

    def env_path(self, variable: str) -> Path | None:
        """Return the absolute path in a variable, or the first of a list."""
        value = self.env.get(variable, "").partition(":")[0]
        return Path(value) if value.startswith("/") else None

    def paths_in(self, text: str) -> list[Path]:
        """Return the absolute paths that a script, a command or a settings file mentions, as far as its text tells."""
        # The home is written ~ first, since its own path can have spaces.
        text = _VARIABLE.sub(self._value, _VARIABLE.sub(self._value, text)).replace(f"{self.home}/", "~/")
        words = _PATH_IN_TEXT.findall(text.replace(f'{self.home}"/', "~/"))
        paths = (self.home / word[2:] if word.startswith("~/") else Path(word) for word in dict.fromkeys(words))
        return [path for path in paths if path.is_absolute()]

    def _value(self, reference: re.Match[str]) -> str:
        name = reference[1] or reference[3]
        if name == "HOME":
            return str(self.home)
        usual = next((folder for folder, variable in _MOVABLE if variable == name), None)
        return str(self.actual(usual)) if usual else reference[2] or "$"
