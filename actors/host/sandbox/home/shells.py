"""The operator's shell profiles, without their secrets."""

import os
import re
import shlex
from pathlib import Path

from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from fleetlog.actors.host.sandbox.home.tools import InstalledToolFinder
from fleetlog.actors.host.sandbox.home.view import HomeAllowList, is_credential_file

_PROFILES = (
    *(".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".bashrc.d/*", ".profile.d/*"),
    *(".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zshrc.d/*", ".config/zsh/.zshrc", ".config/zsh/.zprofile"),
    *(".config/fish/config.fish", ".config/fish/conf.d/*.fish", ".config/fish/functions/*.fish"),
    *(".cargo/env", ".cargo/env.fish", ".local/bin/env", ".local/bin/env.fish"),
    *(".oh-my-zsh/custom/*.zsh", ".virtualenvs/p*activate", ".virtualenvs/*/bin/p*activate", ".rbenv/vars"),
)
_SOURCED = re.compile(r"(?:^|[;&|{\s\\])(?:source|\.)[ \t]+([^\n;&|]+)", re.M)
_PATH_SET = re.compile(r"\b(?:PATH=|path\+?=|fish_add_path |set (?:-\w+ )*PATH )([^\n;]+)")
# pyenv and its kin rebuild their shims in each new shell, and complain where those are read-only.
_REHASHING = re.compile(r"\b((?:py|rb|nod|go|j)env (?:init))\b(?![^\n]*--no-rehash)")
_SYSTEM_PROFILE = Path("/etc/profile")


def add_profiles(view: HomeAllowList, tools: InstalledToolFinder) -> None:
    """Add each shell profile, with the files that it sources and the programs that it names or puts on the PATH."""
    pending = [pair for pattern in _PROFILES for pair in view.layout.matching(pattern)]
    done: set[Path] = set()
    while pending:
        file, usual = pending.pop()
        if file in done or (text := view.read(file)) is None:
            continue
        done.add(file)
        scrubber = SecretScrubber()
        scrubbed = scrubber.profile(text)
        if is_credential_file(file.name) or is_credential_file(file.stem):
            scrubbed = ""
            scrubber.removed = ["all of it"]
        view.rewrite(file, _REHASHING.sub(r"\1 --no-rehash", scrubbed), usual)
        view.withhold(file, scrubber.removed)
        for folder in view.layout.paths_in(" ".join(_PATH_SET.findall(scrubbed))):
            tools.add_path_folder(folder)
        for sourced in view.layout.paths_in(" ".join(_SOURCED.findall(scrubbed))):
            real = Path(os.path.realpath(sourced))
            if not view.is_visible(real) or is_credential_file(real.stem):
                pending.append((sourced, sourced))
            elif real not in view.rewritten:  # an installation's own, such as nvm.sh, which must stay whole
                tools.scrub_script(real)
        tools.add_programs_in(_SOURCED.sub(" ", scrubbed))


def add_system_profile(view: HomeAllowList) -> None:
    """Scrub the system's profiles, and make /etc/profile restore the PATH.

    Debian's resets the PATH of a login shell, which Codex starts for each command.
    """
    for file in (Path("/etc/environment"), *Path("/etc/profile.d").glob("*.sh")):
        if os.access(file, os.R_OK) and (text := view.read(file)):
            scrubber = SecretScrubber()
            scrubbed = scrubber.profile(text)
            if scrubber.removed:
                view.rewrite(file, scrubbed)
                view.withhold(file, scrubber.removed)
    if (text := view.read(_SYSTEM_PROFILE)) is not None:
        path = shlex.quote(view.layout.env.get("PATH", os.defpath))
        view.rewrite(_SYSTEM_PROFILE, f'{SecretScrubber().profile(text)}\nexport PATH={path}:"$PATH"\n')
