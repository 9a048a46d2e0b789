"""The installed programs that a sandbox shows: those of the PATH and of version managers, and what each leads to."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from fleetlog.actors.host.sandbox.home.view import HomeAllowList, is_credential_file
from fleetlog.actors.host.sandbox.path_policy import SYSTEM

# By their usual places in a home. Where a tool keeps credentials or caches beside its programs, only these are named.
_INSTALLATIONS = (
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs", ".local/share/pipx/shared"),
    *(".local/pipx/venvs", ".local/pipx/shared", ".pyenv", ".local/share/pypoetry/venv", ".virtualenvs"),
    *(".cache/pypoetry/virtualenvs/*", ".local/share/virtualenvs/*", ".local/share/hatch/env/virtual/*"),
    *(".local/share/pdm/python", ".local/share/pdm/venv", ".local/lib/python*", ".conda/envs", ".pixi/envs"),
    *("miniconda*", "anaconda*", "miniforge*", "mambaforge*", "micromamba", ".local/share/mamba"),
    *(".nvm", ".config/nvm", ".volta", ".fnm", ".local/share/fnm", ".nodenv", ".local/share/pnpm/global"),
    *(".local/share/pnpm/.tools", ".config/yarn/global", ".bun/install/global", ".cache/ms-playwright/*"),
    *(".rustup", ".asdf", ".local/share/mise", ".local/state/mise/trusted-configs", ".goenv", "sdk/go*"),
    *(".rbenv", ".rvm", ".rubies", ".gem/ruby", ".local/share/gem/ruby", ".sdkman", ".jenv", ".jdks", ".ghcup"),
    *(".linuxbrew", ".oh-my-zsh"),
)
_VARIABLES = ("JAVA_HOME", "GOROOT", "ANDROID_HOME", "DOTNET_ROOT", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX")
_PROGRAM_FOLDERS = (".local/bin", "bin", ".cargo/bin", "go/bin")  # which profiles put on the PATH
_BIN = ("bin", "sbin", ".bin", "shims", "condabin", "scripts")
# Of an installation prefix such as a venv or ~/opt/foo. Whatever else lies beside its `bin` may be the operator's.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share", "dist", "node_modules", "package.json", "pyvenv.cfg")
# A folder with one of these is a distribution, and is shown whole: conda, Go, a JDK, Maven, gcloud, Flutter, Homebrew.
_DISTRIBUTIONS = ("conda-meta", "pkg/tool", "lib/modules", "bin/m2.conf", ".install", "bin/flutter", "Cellar")
# Credentials are not looked for in these, which hold an installation's own many files.
_BULK = re.compile(
    r"bin|s?lib(64|exec)?|include|share|src|tests?|docs?|man|shims|pkgs?|node_modules|site-packages|\.venv|__pycache__"
    r"|objects|refs|python-build|ruby-build|Cellar|Homebrew|plugins|legal|terminfo|zoneinfo|locale|\.cache|platforms?"
)
_SETTINGS_FILE = re.compile(r"\.?(npmrc|condarc|mambarc|yarnrc)|pip\.conf|.+\.env")
_CODE = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".jar", ".phar")
_TOOL_RECEIPTS = ("uv-receipt.toml", "pipx_metadata.json")
_NO_VENV_IN = (".git", "node_modules", "target", "__pycache__")
_IN_THE_SYSTEM = tuple(f"{folder}/" for folder in SYSTEM)
_DEPTH = 6
_DEPTH_IN_A_PART = 3
_MOST_PROGRAMS = 400
_MOST_SCRIPT_BYTES = 2**18


class InstalledToolFinder:
    """A finder of programs, which adds each to a view with its installation and its interpreter."""

    def __init__(self, view: HomeAllowList) -> None:
        self._view = view
        self._layout = view.layout
        self._done: set[Path] = set()

    def add_installed(self) -> None:
        """Add the installations of version managers, and every folder of the PATH."""
        for pattern in _INSTALLATIONS:
            for actual, usual in self._layout.matching(pattern):
                if self.add_folder(actual):
                    self._view.link(usual, actual)
        for folder in filter(None, map(self._layout.env_path, _VARIABLES)):
            if real := self._view.follow(folder):
                self._add_prefix(real)
        for line in (self._view.read(self._layout.home / ".conda/environments.txt") or "").splitlines():
            if line.startswith("/") and os.path.isdir(f"{line}/conda-meta"):  # noqa: PTH112
                self.add_folder(Path(line))
        path = map(Path, self._layout.env.get("PATH", os.defpath).split(os.pathsep))
        for folder in (*path, *map(self._layout.actual, _PROGRAM_FOLDERS), Path("/etc/alternatives")):
            if folder.is_absolute():
                self.add_path_folder(folder)

    def add_path_folder(self, folder: Path) -> None:
        """Add the programs in a folder of the PATH. Its other files are shown only if it is part of an installation."""
        if not (real := self._view.follow(folder)) or not self._is_new(real / "*"):
            return
        if real.name in _BIN:
            self._add_prefix(real.parent)
        is_visible = self._view.is_visible(real)
        entries = _entries(real)
        if str(real) in ("/usr/bin", "/usr/sbin", "/bin", "/sbin", "/etc/alternatives"):
            programs = [each for each in entries if each.is_symlink() and _leaves_the_system(each)]
        else:
            programs = [each for each in entries if _is_program(each, has_code=real.name in _BIN)]
        if not is_visible and len(programs) > _MOST_PROGRAMS:
            self._view.problems[folder] = f"has over {_MOST_PROGRAMS} programs, and is no installation's folder"
            return
        for each in programs:
            # An installation's own scripts lead nowhere else, unless they are links.
            if each.is_symlink() or not is_visible or real.is_relative_to("/usr/local"):
                self.add_program(Path(each))

    def add_command(self, name: str) -> None:
        """Add the program that the PATH gives for a name."""
        if found := shutil.which(name, path=self._layout.env.get("PATH")):
            self.add_program(Path(found).absolute())

    def add_program(self, file: Path) -> bool:
        """Add an executable or a script, with what it leads to. False for any other file."""
        # A venv's Python is a link to another, and finds its packages by where that link lies.
        is_of_a_venv = file.parent.name == "bin" and os.path.isfile(file.parent.parent / "pyvenv.cfg")  # noqa: PTH113
        if is_of_a_venv and (venv := self._view.follow(file.parent.parent)):
            self._add_prefix(venv)
        if not (real := self._view.follow(file)) or not real.is_file() or is_credential_file(real.name):
            return False
        if not (os.access(real, os.X_OK) or real.suffix in _CODE):
            return False
        if self._is_new(real):
            if linked := _linked_package(file):
                self._add_source(linked)
            packages = [above for above in real.parents if above.name == "node_modules"]
            if packages:
                self.add_folder(packages[-1])
            elif real.parent.name in _BIN:
                self._add_prefix(real.parent.parent)
            if not self._view.is_visible(real) or real.parent == Path("/usr/local/bin"):
                self._view.show(real)
                self._add_script(real)
        return True

    def add_programs_in(self, text: str) -> None:
        """Add the programs that a command or a script names by their paths."""
        for path in self._layout.paths_in(text):
            if os.path.isfile(path):  # noqa: PTH113
                self.add_program(path)

    def add_folder(self, folder: Path, *, is_authored: bool = False) -> bool:
        """Add a whole folder or one file, without the credentials in it.

        False if it is not shown. With `is_authored`, for what a person writes such as hooks, it is searched more
        closely.
        """
        if not (real := self._view.follow(folder)) or (is_credential_file(real.name) and not real.is_dir()):
            return False
        if self._is_new(real):
            self._view.show(real)
            if real.is_dir():
                self._search(real, _DEPTH, is_authored=is_authored)
            elif is_authored:
                self._add_script(real)
        return True

    def add_interpreter(self, venv: Path) -> None:
        """Add the Python that a venv was made from.

        An agent can write a venv, so nothing else that it names is added.
        """
        with suppress(OSError):
            python = venv / "bin/python"
            for _ in range(4):  # python, python3, python3.12
                if not (python.is_symlink() and python.parent == venv / "bin"):
                    break
                python = Path(os.path.normpath(python.parent / python.readlink()))
            with (venv / "pyvenv.cfg").open(errors="replace") as config:
                named = re.search(r"^home *= *(/.*)$", config.read(2**12), re.M)
            for folder in (python.parent, *([Path(named[1].strip())] if named else [])):
                if _is_python(prefix := Path(os.path.realpath(folder)).parent) and self._view.follow(folder):
                    self._add_prefix(prefix)
            if python.name.startswith(("python", "pypy")) and _is_python(Path(os.path.realpath(python)).parent.parent):
                self.add_program(python)
            elif not os.path.exists(python):  # noqa: PTH110
                self._view.problems[venv / "bin/python"] = "is a link that leads nowhere"

    def _is_new(self, real: Path) -> bool:
        is_new = real not in self._done
        self._done.add(real)
        return is_new

    def _add_prefix(self, prefix: Path) -> None:
        """Add the installation above a `bin` folder, if `prefix` looks like one."""
        if self._view.is_visible(prefix) or not self._is_new(prefix / "bin/.."):
            return
        if self._view.is_too_wide(prefix):
            parts: tuple[str, ...] = ("lib", "libexec", "include") if prefix.name == ".local" else ()
        elif any(os.path.exists(prefix / each) for each in _DISTRIBUTIONS):  # noqa: PTH110
            parts = (".",)
        else:
            parts = _PARTS if any(os.path.exists(prefix / each) for each in _PARTS[1:]) else ()  # noqa: PTH110
        for part in parts:
            # A part that is a link to elsewhere would make any folder an installation.
            if (prefix / part).resolve().is_relative_to(prefix) and (real := self._view.follow(prefix / part)):
                self._view.show(real)
                if real.is_dir():
                    self._search(real, _DEPTH if part == "." else _DEPTH_IN_A_PART, is_authored=False)
        if "pyvenv.cfg" in parts:
            self._add_venv(prefix)

    def _add_venv(self, venv: Path) -> None:
        """Add what a venv outside the project leads to: its Python and, for an editable tool, its source."""
        self.add_interpreter(venv)
        if not (venv / "bin/activate").is_symlink():
            self.scrub_script(venv / "bin/activate")  # to which people add their variables
        if any(os.path.exists(venv / each) for each in _TOOL_RECEIPTS):  # noqa: PTH110
            for file in venv.glob("lib/*/site-packages/*.pth"):
                for line in (self._view.read(file) or "").splitlines():
                    if line.startswith("/"):
                        self._add_source(Path(line))

    def _add_source(self, folder: Path) -> None:
        """Add the checkout from which an installed tool runs, without its history."""
        if self.add_folder(folder) and (history := Path(os.path.realpath(folder), ".git")).exists():
            self._view.hidden.add(history)

    def _search(self, folder: Path, depth: int, *, is_authored: bool) -> None:
        """Hide the credentials in a folder that is shown, and follow the links that lead out of it."""
        for entry in _entries(folder):
            name = entry.name
            if entry.is_symlink():
                self._follow_out(Path(entry), is_authored=is_authored)
            elif entry.is_dir():
                if name in (".ssh", ".gnupg") or (is_authored and name in (".git", "logs")):
                    self._view.hidden.add(Path(entry))
                elif depth > 1 and not (name in ("node_modules", ".venv") if is_authored else _BULK.fullmatch(name)):
                    self._search(Path(entry), depth - 1, is_authored=is_authored)
            elif _is_private(entry, is_authored=is_authored):
                self._view.hidden.add(Path(entry))
            elif _SETTINGS_FILE.fullmatch(name) or (folder.name, name) == (".git", "config"):
                self._scrub_settings(Path(entry))
            elif name == "pyvenv.cfg":
                self._add_venv(folder)
            elif (folder.name, name) == ("conda-meta", "state"):  # an environment's variables
                self._view.rewrite(Path(entry), "{}")
            elif is_authored or folder.name == "activate.d" or name == "settings.xml":
                self._add_script(Path(entry))

    def _follow_out(self, link: Path, *, is_authored: bool) -> None:
        real = Path(os.path.realpath(link))
        if self._view.is_visible(real):
            return
        if is_authored and ((real / "SKILL.md").is_file() or (real.suffix == ".md" and real.is_file())):
            self.add_folder(link, is_authored=True)
        elif os.path.isdir(real / "bin"):  # noqa: PTH112
            self.add_path_folder(link / "bin")
        else:
            self.add_program(link)

    def _scrub_settings(self, file: Path) -> None:
        if (text := self._view.read(file)) is not None:
            scrubber = SecretScrubber()
            scrubbed = scrubber.lines(text)
            if scrubber.removed:
                self._view.rewrite(file, scrubbed)
                self._view.withhold(file, scrubber.removed)

    def scrub_script(self, file: Path) -> str:
        """Take the secrets out of a script that is shown, and return its text. A binary or a long file has none."""
        with suppress(OSError):
            found = file.stat()
            if found.st_size <= _MOST_SCRIPT_BYTES and file.is_file():
                text, removed = _scrubbed_script(file, found.st_ctime_ns)
                if removed:
                    self._view.rewrite(file, text)
                    self._view.withhold(file, list(removed))
                return text
        return ""

    def _add_script(self, file: Path) -> None:
        """Take a script's secrets out, and add the programs that it names."""
        text = self.scrub_script(file)
        if text.startswith("#!") or file.suffix in _CODE:
            self.add_programs_in(text.removeprefix("#!"))


def venvs_in(folder: Path, depth: int = 3) -> Iterator[Path]:
    """Yield the Python environments of a project, and of the packages a little way below it."""
    if os.path.isfile(folder / "pyvenv.cfg"):  # noqa: PTH113
        yield folder
    elif depth:
        inner = (e for e in _entries(folder) if e.is_dir(follow_symlinks=False) and e.name not in _NO_VENV_IN)
        for each in list(inner)[:200]:
            yield from venvs_in(Path(each), depth - 1)


@lru_cache(4096)
def _scrubbed_script(file: Path, _changed_ns: int) -> tuple[str, tuple[str, ...]]:
    """Return a script's text without its secrets, and their names. A binary has no text."""
    content = file.read_bytes()
    if b"\0" in content:
        return "", ()
    scrubber = SecretScrubber()
    text = content.decode(errors="surrogateescape")
    scrubbed = scrubber.xml(text) if file.name == "settings.xml" else scrubber.script(text)
    return scrubbed, tuple(scrubber.removed)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _is_private(file: os.DirEntry[str], *, is_authored: bool) -> bool:
    """Whether a file holds credentials by its name, or is a log that a hook keeps."""
    if is_credential_file(file.name):
        return not (Path(file).parent.name in _BIN and os.access(file, os.X_OK))
    return is_authored and file.name.endswith((".log", ".jsonl"))


def _is_program(entry: os.DirEntry[str], *, has_code: bool) -> bool:
    is_code = has_code and entry.name.endswith(_CODE)
    is_dangling = entry.is_symlink() and not os.path.exists(entry)  # noqa: PTH110 - the view reports it
    return is_dangling or (entry.is_file() and (is_code or os.access(entry, os.X_OK)))


def _leaves_the_system(link: os.DirEntry[str]) -> bool:
    target = os.readlink(link)  # noqa: PTH115
    return target.startswith("/") and not target.startswith(_IN_THE_SYSTEM)


def _linked_package(program: Path) -> Path | None:
    """Return the link that `npm link` made to a program's package, if it is installed so."""
    target = Path(os.path.normpath(program.parent / program.readlink())) if program.is_symlink() else program
    links = (each for each in target.parents if "node_modules" in each.parts[-3:-1] and each.is_symlink())
    return next((each for each in links if (each / "package.json").is_file()), None)


def _is_python(prefix: Path) -> bool:
    return any(prefix.glob("lib/py*/os.py"))
