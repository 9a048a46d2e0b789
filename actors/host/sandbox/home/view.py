"""The paths that one sandbox shows beside its work directory, collected one by one and then turned into mounts."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import mkdtemp

from msgspec import Struct

from fleetlog.actors.host.sandbox.home.places import WRITTEN_FOLDERS, OperatorHome
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.host.sandbox.path_policy import SYSTEM, PathPolicy
from fleetlog.events.runners import RUNNER_TRAITS

# Nothing in these is shown, whatever leads there.
_PRIVATE = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", ".local/share/keyrings", ".config/gh")
# These hold the files of many programs, or a tool's login, so none is ever shown whole.
_MIXED = (
    *WRITTEN_FOLDERS,
    *(cli.home_folder for cli in RUNNER_TRAITS.values() if cli.home_folder),
    *(".local", "Documents", "Desktop", "Downloads"),
)
_CREDENTIAL_FILE = re.compile(
    r"\.env(\..+)?|.+\.(key|p12|pfx|kdbx|gpg)|id_(rsa|dsa|ecdsa|ed25519).*|\..*history|history\.jsonl"
    r"|\.?([\w-]*[._])?(credentials?|secrets?|token|passwords?|api[_-]?keys?|auth|netrc|pgpass|pypirc)"
    r"(\.(json|toml|ya?ml|txt|ini|env|db))?|\.git-credentials",
    re.IGNORECASE,
)
_MOST_LINKS = 40
_MOST_BYTES = 2**20


class WithheldSecrets(Struct, frozen=True):
    """The secrets that were taken out of one file, and the variable through which its tool takes one."""

    file: Path
    names: tuple[str, ...]
    variable: str


class HomeAllowList:
    """An allow-list of read-only paths. Whatever is added, it refuses what the agent could redirect or must not see."""

    def __init__(self, layout: OperatorHome, path_policy: PathPolicy, forbidden: Sequence[Path] = ()) -> None:
        """Start an empty view.

        `path_policy` is what the sandbox has anyway. `forbidden` are real paths that are never shown, such as the
        instance's own files.
        """
        self.layout = layout
        self.rewritten: dict[Path, str] = {}  # by real path, as are the next three
        self.hidden: set[Path] = set()
        self._shown: set[Path] = set()
        self._links = _resolved(layout.home)[1]
        self.copies: dict[str, str] = {}  # files of the home that a program must be able to write, by name
        self.pnpm_store = layout.actual(".local/share/pnpm/store")
        self.withheld: list[WithheldSecrets] = []
        self.problems: dict[Path, str] = {}
        self.needed: dict[Path, Path] = {}  # what a hook names and is not shown, with the file that has the hook
        self._path_policy = path_policy
        self._home = layout.home.resolve()
        self._forbidden = set(forbidden)
        self._private = {_real(layout.actual(each)) for each in _PRIVATE}
        self._too_wide = {_real(layout.actual(each)) for each in _MIXED} | set(map(Path, ("/tmp", "/var", "/run")))
        self._too_wide |= {self._home, *self._home.parents}
        # The sandbox writes to these, so there they are folders even where the operator's are links.
        self._written_folders = {self._home / each for each in (*WRITTEN_FOLDERS, ".local", ".npm")}

    def follow(self, path: Path) -> Path | None:
        """Return the real path, if it exists, may be shown, and the path policy does not show it already.

        The links on the way are kept, to be made in the sandbox too.
        """
        real, links = _resolved(path)
        if any(map(self._path_policy.can_write, links)):
            return None
        if not os.path.exists(real):  # noqa: PTH110 - it does not raise for a folder that cannot be entered
            if dangling := next((link for link in links if not os.path.exists(link)), None):  # noqa: PTH110
                self.problems[dangling] = "is a link that leads nowhere"
            return None
        above = (real, *real.parents)
        is_in_policy = self._path_policy.can_read(real)
        if not is_in_policy and (real in self._too_wide or not self._private.isdisjoint(above)):
            self.problems[path] = "is among your private files, or holds them"
            return None
        if not is_in_policy and (not self._forbidden.isdisjoint(above) or real.parts[1] in ("proc", "dev")):
            return None
        self._links |= {link: target for link, target in links.items() if link not in self._written_folders}
        if not self._written_folders.isdisjoint(links):
            self.link(path, real)
        return None if is_in_policy else real

    def is_agent_writable(self, path: Path) -> bool:
        """Whether the agent can write a path, or make it lead elsewhere."""
        real, links = _resolved(path)
        return any(map(self._path_policy.can_write, (real, *links)))

    def is_too_wide(self, real: Path) -> bool:
        """Whether a folder holds too much to be shown whole, as the home and ~/.config do."""
        return real in self._too_wide

    def is_visible(self, real: Path) -> bool:
        """Whether a real path lies in something that is shown already."""
        for each in (real, *real.parents):
            if each in self._shown or each in SYSTEM:
                return True
            if each == self._home:  # which is covered, even where it lies among the system's folders
                return False
        return False

    def has(self, path: Path) -> bool:
        """Whether a program in the sandbox finds a path."""
        real = _real(path)
        return (
            self.is_visible(real)
            or real in self.rewritten
            or self._path_policy.can_read(real)
            or real.parts[1:2] == ("dev",)
        )

    def show(self, real: Path) -> None:
        if not self.is_visible(real):
            self._shown.add(real)

    def link(self, usual: Path, actual: Path) -> None:
        """Let what the operator keeps elsewhere be found at its usual place in the home too."""
        if usual != actual and usual.is_relative_to(self.layout.home):
            self._links[self._home / usual.relative_to(self.layout.home)] = actual

    def read(self, path: Path) -> str | None:
        """Return the text of one of the operator's files. One that cannot be read is added to `problems`."""
        if not (real := self.follow(path)):
            return None
        try:
            found = real.stat()
            if not stat.S_ISREG(found.st_mode):
                return None
            if found.st_size <= _MOST_BYTES:
                return real.read_text("utf-8-sig", errors="surrogateescape")
            self.problems[path] = "is over the limit of 1 MiB"
        except OSError as error:
            self.problems[path] = f"cannot be read ({error.strerror})"
        return None

    def rewrite(self, path: Path, text: str, usual: Path | None = None) -> None:
        """Show other text in place of a file's own."""
        self.rewritten[_real(path)] = text
        self.link(usual or path, path)

    def generate(self, name: str, text: str) -> None:
        """Show a file in the home that stands for several of the operator's, or for none."""
        if not self._path_policy.can_read(self._home / name):
            self.rewritten[self._home / name] = text

    def withhold(self, file: Path, names: Sequence[str], variable: str = "NAME") -> None:
        """Record the names of the secrets that were taken out of a file, and the variable that could grant one."""
        if names:
            self.withheld.append(WithheldSecrets(file, tuple(dict.fromkeys(names)), variable))

    def mounts(self, scratch: Path) -> Mounts:
        """Return the view as mounts. The rewritten files are saved in `scratch`, which no sandbox sees."""
        folder = Path(mkdtemp(dir=scratch))
        (empty := folder / "empty").mkdir()
        (blank := folder / "blank").touch()
        mounts = {path: Mount(path) for path in self._shown if self._shown.isdisjoint(path.parents)}
        for number, (path, text) in enumerate(self.rewritten.items()):
            (copy := folder / str(number)).write_text(text, "utf-8", errors="surrogateescape")
            copy.chmod(0o755 if os.access(path, os.X_OK) else 0o644)
            mounts[path] = Mount(copy)
        kept_out = (*self._forbidden, *self._private, *self._path_policy.closed)
        hidden = self.hidden | {each for each in kept_out if not self._shown.isdisjoint(each.parents) and each.exists()}
        mounts = {at: mount for at, mount in mounts.items() if hidden.isdisjoint(at.parents)}
        mounts |= {path: Mount(empty if path.is_dir() else blank) for path in hidden if hidden.isdisjoint(path.parents)}
        return mounts | {link: Mount(target, is_link=True) for link, target in self._links_to_make()}

    def _links_to_make(self) -> Iterator[tuple[Path, Path]]:
        """Yield each link that lies in no mount and on the way to none, with its target."""
        mounted = (*self._shown, *self.rewritten, *self._path_policy.open, *self._path_policy.readable)
        taken = {each for path in mounted for each in (path, *path.parents)}
        for link, target in self._links.items():
            is_nested = any(each in self._links and each not in taken for each in link.parents)
            if not (link in taken or is_nested or self.is_visible(link) or self._path_policy.can_read(link)):
                yield link, target


def is_credential_file(name: str) -> bool:
    return bool(_CREDENTIAL_FILE.fullmatch(name))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _resolved(path: Path) -> tuple[Path, dict[Path, Path]]:
    """Return the real path, and each link that leads there with its target. A loop of links gives the path itself."""
    real = "/"
    pending = list(reversed(path.parts[1:]))
    links: dict[Path, Path] = {}
    hops = 0
    while pending:
        step = os.path.normpath(os.path.join(real, pending.pop()))  # noqa: PTH118 - this runs often, and Path is slow
        try:
            target = Path(os.readlink(step))  # noqa: PTH115
        except OSError:
            real = step
            continue
        links[Path(step)] = target
        hops += 1
        if hops > _MOST_LINKS:
            return path, links
        if target.is_absolute():
            real = "/"
            pending += reversed(target.parts[1:])
        else:
            pending += reversed(target.parts)
    return Path(real), links
