"""The operator's own git config: its filters, ignores, attributes and hooks, without its credentials."""

import os
import re
from pathlib import Path

from fleetlog.actors.host.git import git_entries
from fleetlog.actors.host.sandbox.git_view.config import Config, render_config
from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from fleetlog.actors.host.sandbox.home.tools import InstalledToolFinder
from fleetlog.actors.host.sandbox.home.view import HomeAllowList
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


def add_git_config(view: HomeAllowList, tools: InstalledToolFinder, workdir: Path, agent: str) -> None:
    """Add one ~/.gitconfig that holds the operator's settings for the work directory.

    If those name no author, commits have the agent's name.
    """
    layout = view.layout
    config: Config = {}
    chosen = layout.env_path("GIT_CONFIG_GLOBAL")
    for file in [chosen] if chosen else [layout.actual(".config/git/config"), layout.home / ".gitconfig"]:
        scrubber = SecretScrubber()
        for origin, key, raw_value in _entries(view, file, workdir):
            if _LEFT_OUT.fullmatch(key):
                if key == "commit.gpgsign" and raw_value == "true":
                    scrubber.removed.append("the signing of commits")
                continue
            for value in scrubber.table({key.rpartition(".")[2]: raw_value}).values():
                config[key] = (*config.get(key, ()), value)
                if not view.is_agent_writable(origin):
                    _add_what_is_named(view, tools, key, value)
        view.withhold(file, scrubber.removed, "GH_TOKEN")
    for name in ("ignore", "attributes"):
        actual = layout.actual(f".config/git/{name}")
        if tools.add_folder(actual):
            view.link(layout.home / ".config/git" / name, actual)
    defaults: Config = {"user.name": (agent,), "user.email": ("agent@fleetlog.invalid",)}
    view.generate(".gitconfig", os.fsdecode(render_config(defaults | config).content))


def _add_what_is_named(view: HomeAllowList, tools: InstalledToolFinder, key: str, value: str) -> None:
    path = view.layout.home / value[2:] if value.startswith("~/") else Path(value)
    if key not in (*_NAMES_A_FILE, *_NAMES_A_FOLDER):
        tools.add_programs_in(value)
    elif path.is_absolute() and os.path.isdir(path) == (key in _NAMES_A_FOLDER):  # noqa: PTH112
        tools.add_folder(path, is_authored=True)


def _entries(view: HomeAllowList, file: Path, workdir: Path) -> list[tuple[Path, str, str]]:
    """Return each key and value of a config and its includes, with the file that has it."""
    if not os.path.exists(file):  # noqa: PTH110
        view.follow(file)  # this reports a dangling link
        return []
    arguments = ("config", "--file", str(file), "--includes", "--show-origin", "--list")
    # The repository chooses among conditional includes. Git does not start in one whose own config is broken.
    for folder in (workdir, Path("/")):
        try:
            found = git_entries(folder, *arguments, env={"HOME": str(view.layout.home)})
        except Refused as refusal:
            cause = str(refusal).rpartition("fatal: ")[2]
        else:
            origins = (Path(each.removeprefix("file:")) for each in found[::2])
            pairs = zip(origins, (each.partition("\n") for each in found[1::2]), strict=True)
            return [(origin, key, value if has_value else "true") for origin, (key, has_value, value) in pairs]
    view.problems[file] = f"cannot be read ({cause})"
    return []
