"""Detects a project's set-up, test and lint commands from its files."""

import json
import re
import tomllib
from contextlib import suppress
from itertools import islice
from pathlib import Path

_MOST_BYTES = 2**20
_MOST_FILES = 50
_PYTHON_SETTINGS = ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini", "conftest.py")
_TEST_EXTRAS = ("dev", "test", "tests", "testing")
# Each manager's lock files and its command. Where a project has several, `packageManager` or else this order decides.
_NODE_INSTALLS = {
    "pnpm": (("pnpm-lock.yaml",), "CI=true pnpm install --frozen-lockfile"),
    "yarn": (("yarn.lock",), "yarn install --frozen-lockfile"),
    "bun": (("bun.lock", "bun.lockb"), "bun install --frozen-lockfile"),
    "npm": (("package-lock.json", "npm-shrinkwrap.json"), "npm ci --no-audit --no-fund"),
}
# The files whose change calls for another set-up.
DEPENDENCY_FILES = (
    *(name for names, _ in _NODE_INSTALLS.values() for name in names),
    *("package.json", "uv.lock", "poetry.lock", "pyproject.toml", "requirements.txt", "Cargo.lock", "go.sum"),
)


def setup_command(folder: Path) -> str | None:
    """Return the command that installs a project's dependencies, or None if it seems to have none."""
    commands = (
        _python_install(folder),
        _node_install(folder),
        "cargo fetch" if (folder / "Cargo.lock").is_file() else None,
        "go mod download" if (folder / "go.sum").is_file() else None,
    )
    return " && ".join(filter(None, commands)) or None


def _python_install(folder: Path) -> str | None:
    extras: list[str] = []
    with suppress(ValueError, KeyError, TypeError):
        declared = tomllib.loads(_text(folder / "pyproject.toml"))["project"]["optional-dependencies"]
        extras = [name for name in _TEST_EXTRAS if name in declared]
    if (folder / "uv.lock").is_file():
        return "uv sync --frozen" + "".join(f" --extra {name}" for name in extras)
    if (folder / "poetry.lock").is_file():
        install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
        return install + "".join(f" --extras {name}" for name in extras)
    return None


def _node_install(folder: Path) -> str | None:
    try:
        package = dict(json.loads(_text(folder / "package.json")))
    except (ValueError, TypeError, RecursionError):
        return None
    locked = [name for name, (files, _) in _NODE_INSTALLS.items() if any((folder / each).is_file() for each in files)]
    if not locked:
        has_dependencies = package.get("dependencies") or package.get("devDependencies")
        return "npm install --no-package-lock --no-audit --no-fund" if has_dependencies else None
    declared = str(package.get("packageManager")).partition("@")[0]
    manager = declared if declared in locked else locked[0]
    if manager == "yarn" and "__metadata:" in _start(folder / "yarn.lock"):  # Yarn 2 and later
        return "yarn install --immutable"
    return _NODE_INSTALLS[manager][1]


def _start(file: Path) -> str:
    with file.open(errors="replace") as text:
        return text.read(1000)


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
    python = next((f"{tool} run python" for tool in ("uv", "poetry") if (folder / f"{tool}.lock").is_file()), "python3")
    test_folders = {file.parent.relative_to(folder).as_posix() for file in files}
    uses_pytest = any("pytest" in _text(folder / name) for name in _PYTHON_SETTINGS)
    is_unittest = test_folders in ({"."}, {"tests"}, {"test"}) and all("TestCase" in _text(file) for file in files)
    if is_unittest and not uses_pytest:
        start = test_folders.pop()
        top = " -t ." if start != "." and (folder / start / "__init__.py").is_file() else ""
        return f"{python} -m unittest discover -s {start}{top} -p '*test*.py'"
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
    # npm cannot run the scripts of Yarn's Plug'n'Play, and one who uses Bun may have no npm.
    runners = (("yarn", "yarn.lock"), ("bun", "bun.lock"), ("bun", "bun.lockb"))
    runner = next((tool for tool, lock in runners if (folder / lock).is_file()), "npm")
    return f"{runner} run {name}" if has_script else None


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _MOST_BYTES:
            return file.read_text("utf-8-sig", errors="replace")
    return ""
