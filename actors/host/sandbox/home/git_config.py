"""The operator's own git config: its filters, ignores, attributes and hooks, without its credentials."""

import os
import re
from pathlib import Path

from fleetlog.actors.host.git import listed
from fleetlog.actors.host.sandbox.home.scrubbing import Scrubber
from fleetlog.actors.host.sandbox.home.tools import Tools
from fleetlog.actors.host.sandbox.home.view import HomeView
from fleetlog.events.errors import Refused

# Includes are resolved here. The rest need keys, credentials or a daemon, which a sandbox lacks.
_LEFT_OUT = re.compile(
    r"include(if)?\..*|credential\..*|sendemail\..*|imap\..*|core\.(askpass|sshcommand|fsmonitor)|gpg\..*"
    r"|user\.signingkey|(commit|tag|push)\.gpgsign|http\.(.*\.)?(extraheader|cookiefile|sslkey|sslcert)"
    r"|url\.(ssh://|[\w.-]+@).*|url\.\w+://[^/]*@.*",
    re.IGNORECASE,
)
_NAMES_A_FILE = ("core.excludesfile", "core.attributesfile", "commit.template", "http.sslcainfo", "mailmap.file")
_NAMES_A_FOLDER = ("core.hookspath", "init.templatedir")


def add_git_config(view: HomeView, tools: Tools, workdir: Path, agent: str) -> None:
    """One ~/.gitconfig that holds what applies in the work directory. A commit has the agent's name if no other."""
    places = view.places
    entries = [("user.name", agent), ("user.email", "agent@fleetlog.invalid")]
    chosen = places.named_by("GIT_CONFIG_GLOBAL")
    for file in [chosen] if chosen else [places.actual(".config/git/config"), places.home / ".gitconfig"]:
        scrubber = Scrubber()
        for key, value in _entries(view, file, workdir):
            if _LEFT_OUT.fullmatch(key):
                scrubber.removed += ["the signing of commits"] * (key == "commit.gpgsign" and value == "true")
            elif kept := scrubber.table({key.rpartition(".")[2]: value}):
                entries += [(key, each) for each in kept.values()]
        view.withhold(file, scrubber.removed, "GH_TOKEN")
    for key, value in entries:
        path = places.home / value[2:] if value.startswith("~/") else Path(value)
        if key not in (*_NAMES_A_FILE, *_NAMES_A_FOLDER):
            tools.add_named_in(value)
        elif path.is_absolute() and os.path.isdir(path) == (key in _NAMES_A_FOLDER):  # noqa: PTH112
            tools.add_folder(path, is_authored=True)
    for name in ("ignore", "attributes"):
        if tools.add_folder(actual := places.actual(f".config/git/{name}")):
            view.link(places.home / ".config/git" / name, actual)
    named = {key for key, _ in entries[2:]}
    view.generate(".gitconfig", _spelled([e for e in entries[:2] if e[0] not in named] + entries[2:]))


def _entries(view: HomeView, file: Path, workdir: Path) -> list[tuple[str, str]]:
    if not os.path.exists(file):  # noqa: PTH110
        view.follow(file)  # which names a dangling link
        return []
    asked = ("config", "--file", str(file), "--includes", "--list")
    # The repository chooses among conditional includes. Git does not start in one whose own config is broken.
    for folder in (workdir, Path("/")):
        try:
            found = [each.partition("\n") for each in listed(folder, *asked, env={"HOME": str(view.places.home)})]
        except Refused as refusal:
            cause = str(refusal).rpartition("fatal: ")[2]
        else:
            return [(key, value if has_value else "true") for key, has_value, value in found]
    view.problems[file] = f"cannot be read ({cause})"
    return []


def _spelled(entries: list[tuple[str, str]]) -> str:
    def quoted(text: str) -> str:
        return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))

    lines = []
    for key, value in entries:
        section, _, rest = key.partition(".")
        subsection, has_subsection, name = rest.rpartition(".")
        lines.append(f"[{section}{f' {quoted(subsection)}' if has_subsection else ''}]\n\t{name} = {quoted(value)}\n")
    return "".join(lines)
