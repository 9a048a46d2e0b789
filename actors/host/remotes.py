"""Pushing to a repository's remote from the host, with the operator's own credentials."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from fleetlog.actors.host.git import SLOW_S, config_variables, git, git_bytes
from fleetlog.events.errors import Refused

_OWN_VARIABLES = re.compile(r"GIT_(SSH.*|ASKPASS|SSL_.*|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))")


class GitRemote:
    """One remote of one of the operator's repositories."""

    def __init__(self, repository: Path, name: str | None) -> None:
        """Choose the remote: the one named, or else the default one. Raises Refused."""
        names = git(repository, "remote").split()
        self.name = name or self.default_name(repository)
        if self.name not in names:
            known = f"It has {', '.join(names)}." if names else "The operator can add one with `git remote add`."
            raise Refused(f"{repository} has no remote {self.name[:60]!r}. {known}")
        self._repository = repository
        self._env = {key: value for key, value in os.environ.items() if _OWN_VARIABLES.fullmatch(key)}

    @staticmethod
    def default_name(repository: Path) -> str:
        """Return a repository's only remote, or else `origin`."""
        names = git(repository, "remote").split()
        return names[0] if len(names) == 1 else "origin"

    @property
    def url(self) -> str:
        """Where a push goes, without any login in the address."""
        urls = git(self._repository, "remote", "get-url", "--push", "--all", "--", self.name).splitlines()
        return ", ".join(re.sub(r"(?<=://)[^/]*@", "", url) for url in urls)

    def branches(self) -> tuple[dict[str, str], str | None]:
        """Ask the remote for each branch's commit, and for its default branch.

        The repository's own record of them would not do, since a sandbox can write that.
        """
        listed = git(self._repository, "ls-remote", "--symref", "--", self.name, "HEAD", "refs/heads/*", env=self._env)
        default = re.search(r"(?m)^ref: refs/heads/(\S+)\tHEAD$", listed)
        tips = {name: commit for commit, name in re.findall(r"(?m)^(\w+)\trefs/heads/(\S+)$", listed)}
        return tips, default[1] if default else None

    def push(self, commit: str, branch: str) -> None:
        """Move one branch of the remote forward to a commit. No hook runs, so LFS objects are uploaded here."""
        env = self._env | config_variables([(f"remote.{self.name}.mirror", "false")])
        if git_bytes(self._repository, "grep", "-l", "filter=lfs", commit, "--", "*.gitattributes", ok_codes=(0, 1)):
            git(self._repository, "lfs", "push", self.name, commit, env=env, timeout_s=SLOW_S)
        options = ("--quiet", "--no-verify", "--no-force", "--no-follow-tags", "--recurse-submodules=no")
        git(
            self._repository,
            "push",
            *options,
            "--",
            self.name,
            f"{commit}:refs/heads/{branch}",
            env=env,
            timeout_s=SLOW_S,
        )


def github_repository(url: str, site: str) -> str | None:
    """Return `owner/name` if a remote's address is on this GitHub site."""
    host = re.escape(urlsplit(site).hostname or "")
    found = re.fullmatch(rf"(?:\w+://|[\w.-]+@)(?:ssh\.)?{host}(?::\d+/|[:/])([\w.-]+/[\w.-]+?)(?:\.git)?/?", url)
    return found[1] if found else None


def github_token(site: str) -> str:
    """Return the operator's token, from the environment or from their login to `gh`. Raises Refused."""
    if token := os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN"):
        return token.strip()
    with suppress(OSError, subprocess.SubprocessError):
        argv = ["gh", "auth", "token", "--hostname", urlsplit(site).netloc]
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True, timeout=30
        ).stdout.strip()
    raise Refused("No login to GitHub was found. Run `gh auth login`, or set GH_TOKEN where the fleet starts.")
