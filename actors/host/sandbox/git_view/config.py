"""A repository's config as a sandbox sees it, and the few settings that a sandbox may change in the real one."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from fleetlog.actors.host.sandbox.git_view.plumbing import plumbing
from fleetlog.actors.host.sandbox.git_view.tree import FileContent, GitFileBusy, NoFollowFolder

Values = tuple[str | None, ...]  # None for a key that is written with no value
Config = dict[str, Values]

# Housekeeping is the operator's: a view does not show all that other worktrees still need.
NO_HOUSEKEEPING: Config = {
    "gc.auto": ("0",),
    "gc.packrefs": ("false",),
    "gc.pruneexpire": ("never",),
    "gc.worktreepruneexpire": ("never",),
    "maintenance.auto": ("false",),
}
_CREDENTIAL = re.compile(
    r"credential\..*|.*\.(extraheader|[\w-]*(pass|password|passwd|passphrase|token|secret|api-?key|secret-?key))",
    re.DOTALL,
)
# In a web address a token can stand as the user's name, so that goes too.
_WEB_LOGIN = re.compile(r"(https?://)[^/\s]*@", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")
_PLAIN_URL = re.compile(r"((https?|ssh|git|file)://(?!-)|\w[\w.-]*@\w[\w.-]*:(?!:)|/)[^\0-\x1f]*")
_REF = re.compile(r"refs/[^\0- :]+")
_BOOLEAN = re.compile(r"true|false")
# What a submodule that was cloned in a sandbox keeps of its config.
_SAFE_CLONE_SETTINGS = {
    r"core\.repositoryformatversion": re.compile(r"[01]"),
    r"core\.(filemode|symlinks|ignorecase|logallrefupdates)": _BOOLEAN,
    r"extensions\.objectformat": re.compile(r"sha1|sha256"),
    r"extensions\.refstorage": re.compile(r"files|reftable"),
    r"remote\.[\w.-]+\.url": _PLAIN_URL,
    r"remote\.[\w.-]+\.fetch": re.compile(r"\+?refs/[^\0- :]+:refs/(remotes|tags)/[^\0- :]+"),
    r"remote\.[\w.-]+\.promisor": _BOOLEAN,
    r"remote\.[\w.-]+\.partialclonefilter": re.compile(r"(blob|tree):[\w=]+"),
}


def parse_config(file: FileContent | None) -> Config:
    """Parse a config without following its includes. Raises ValueError."""
    return dict(_parsed(file.content)) if file and file.content else {}


@lru_cache(maxsize=512)
def _parsed(content: bytes) -> Config:
    found: Config = {}
    printed = plumbing("config", "--file", "-", "--no-includes", "--list", "-z", stdin=content)
    for entry in os.fsdecode(printed).split("\0")[:-1]:
        key, has_value, value = entry.partition("\n")
        found[key] = (*found.get(key, ()), value if has_value else None)
    return found


def render_config(config: Config) -> FileContent:
    """Write a config in git's format."""

    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    lines: list[str] = []
    last_heading = None
    for key, values in config.items():
        heading, _, name = key.rpartition(".")
        if heading != last_heading:
            section, has_more, subsection = heading.partition(".")
            lines.append(f"[{section} {quoted(subsection)}]" if has_more else f"[{section}]")
            last_heading = heading
        for value in values:
            if value is None:
                lines.append(f"\t{name}")
            else:
                is_bare = re.fullmatch(r"[\w./:@*+-]*", value)
                lines.append(f"\t{name} = {value if is_bare else quoted(value)}")
    return FileContent(os.fsencode("".join(f"{line}\n" for line in lines)))


def without_credentials(config: Config) -> Config:
    """Return a config without its credential settings, and without the logins in its URLs."""

    def scrubbed(text: str) -> str:
        return _PASSWORD.sub(r"\1@", _WEB_LOGIN.sub(r"\1", text))

    kept = ((key, values) for key, values in config.items() if "." in key and not _CREDENTIAL.fullmatch(key))
    return {scrubbed(key): tuple(value and scrubbed(value) for value in values) for key, values in kept}


def safe_clone_settings(config: Config) -> Config:
    """Return the harmless part of the config of a repository that a sandbox made."""
    kept = {
        key: values
        for key, values in config.items()
        if any(re.fullmatch(name, key) and _all_match(shape, values) for name, shape in _SAFE_CLONE_SETTINGS.items())
    }
    return kept | {key: values for key, values in config.items() if _is_harmless(key, config, kept)}


def _all_match(shape: re.Pattern[str], values: Values) -> bool:
    return all(value is not None and shape.fullmatch(value) for value in values)


def _is_harmless(key: str, inner: Config, outer: Config) -> bool:
    """Whether the real config may take a sandbox's value of a key: an upstream, or a new submodule's address."""
    heading, _, name = key.rpartition(".")
    section = heading.partition(".")[0]
    values = inner.get(key, ())
    if section == "branch" and not values:
        return True
    if len(values) != 1 or section == heading:
        return False
    if section == "branch":
        remote = inner.get(f"{heading}.remote", ("",))[-1]
        shape = {"remote": re.compile(".+"), "merge": _REF, "rebase": _BOOLEAN}.get(name)
        return bool((remote == "." or f"remote.{remote}.url" in outer) and shape and _all_match(shape, values))
    if section == "submodule" and key not in outer:
        shape = {"url": _PLAIN_URL, "active": _BOOLEAN}.get(name)
        return bool(shape and _all_match(shape, values))
    return False


class GitConfigMirror:
    """The mirror of one config file: it keeps a view's copy up to date, and carries harmless changes back."""

    def __init__(
        self, name: str, real: NoFollowFolder, view: NoFollowFolder, base: NoFollowFolder, added: Config
    ) -> None:
        self._name = name
        self._real = real
        self._view = view
        self._base = base
        self._added = added
        self.unsaved_keys: list[str] = []  # the keys that were changed in the view alone

    def sync(self, *, outward: bool, inward: bool) -> None:
        """Copy changes `outward` to the real config and `inward` to the view's.

        Raises GitFileBusy, and ValueError for a config that cannot be parsed.
        """
        name = self._name
        copy = self._view.read(name)
        agreed = self._base.read(name)
        outer = self._shown()
        base = parse_config(agreed)
        inner = parse_config(copy) if copy else base
        # Where both sides changed a key, the operator's value holds.
        changed = [key for key in base | inner if inner.get(key) != base.get(key) == outer.get(key)]
        if outward and name == "config" and (carried := [key for key in changed if _is_harmless(key, inner, outer)]):
            for arguments in _commands(carried, inner):
                try:
                    plumbing("config", "--file", str(self._real.path / name), *arguments)
                except ValueError:
                    raise GitFileBusy(name) from None
            outer = self._shown()
        self.unsaved_keys = [key for key in changed if inner.get(key) != outer.get(key)]
        combined = outer | {key: inner.get(key, ()) for key in changed}
        wanted = {key: values for key, values in combined.items() if values}
        # A git command that writes two keys fails if it meets a lock between them, so none is taken without need.
        if inward and (wanted != inner or (wanted and not copy)):
            self._view.replace(name, copy, render_config(wanted))
        if inward and outer != base:
            self._base.write(name, render_config(outer))

    def _shown(self) -> Config:
        """Return the real config as the sandbox may see it."""
        return without_credentials(parse_config(self._real.read(self._name))) | self._added


def _commands(keys: list[str], inner: Config) -> Iterator[tuple[str, ...]]:
    for key in keys:
        yield ("--replace-all", "--", key, str(inner[key][0])) if key in inner else ("--unset-all", "--", key)
