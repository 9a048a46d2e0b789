"""Detects a project's test and lint commands from its files."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

_MOST_BYTES = 2**20
_MOST_FILES = 50


def test_command(folder: Path) -> str | None:
    """Return the command that runs a project's tests, or None if it seems to have none."""
    if found := _declared(folder, "test"):
        return found
    for name, command in (("test.sh", "sh test.sh"), ("Cargo.toml", "cargo test"), ("go.mod", "go test ./...")):
        if (folder / name).is_file():
            return command
    patterns = ("test_*.py", "*_test.py", "tests/**/test_*.py", "test/**/test_*.py")
    if not (files := list(islice((file for pattern in patterns for file in folder.glob(pattern)), _MOST_FILES))):
        return None
    python = "uv run python" if (folder / "uv.lock").is_file() else "python3"
    test_folders = {file.parent.relative_to(folder).as_posix() for file in files}
    if test_folders in ({"."}, {"tests"}, {"test"}) and all("TestCase" in _text(file) for file in files):
        return f"{python} -m unittest discover -s {test_folders.pop()} -p '*test*.py'"
    return f"{python} -m pytest -q"


def lint_command(folder: Path) -> str | None:
    """Return the command that lints a project, or None if it seems to have none."""
    has_ruff = (folder / "ruff.toml").is_file() or "[tool.ruff" in _text(folder / "pyproject.toml")
    ruff = "uv run ruff check" if (folder / "uv.lock").is_file() else "ruff check"
    return _declared(folder, "lint") or (ruff if has_ruff else None)


def _declared(folder: Path, name: str) -> str | None:
    """Return the command for a Makefile target or an npm script of this name."""
    if re.search(rf"^{name}\s*:", _text(folder / "Makefile"), re.MULTILINE):
        return f"make {name}"
    # `npm init` writes a test script that only fails.
    has_script = re.search(rf'"{name}"\s*:\s*"(?!echo \\"Error)', _text(folder / "package.json"))
    return f"npm run {name}" if has_script else None


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _MOST_BYTES:
            return file.read_text("utf-8-sig", errors="replace")
    return ""
