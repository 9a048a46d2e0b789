"""Runs and removes containers through Docker or Podman."""

import csv
import io
import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.sandbox.mounts import Mount, Mounts, parents_first
from fleetlog.events.errors import Refused

_PULL_S = 900


class ContainerEngine(Struct, frozen=True):
    """The command line of Docker or Podman."""

    command: tuple[str, ...] = ()  # with none, whichever is installed
    run_args: tuple[str, ...] = ()

    @property
    def argv(self) -> tuple[str, ...]:
        candidates = self.command[:1] or ("podman", "docker")
        program = next(filter(None, map(shutil.which, candidates)), None)
        if not program:
            raise Refused("A container needs Podman or Docker. Install one, or correct containers.engine.")
        return program, *self.command[1:]

    def call(self, *arguments: str, timeout_s: float = 60) -> str:
        """Run one of the engine's commands, and return its output. Raises Refused if it fails."""
        try:
            done = subprocess.run(
                [*self.argv, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout_s,
                encoding="utf-8",
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            raise Refused(f"{self.argv[0]} {arguments[0]} took over {timeout_s:g} s. Check the engine.") from None
        if done.returncode:
            raise Refused(f"{Path(self.argv[0]).name} {arguments[0]} failed: {' '.join(done.stderr.split()[-60:])}")
        return done.stdout

    def run(self, labels: dict[str, str], mounts: Mounts, *options: str) -> list[str]:
        """Return the start of a `run` command line, up to the image's name."""
        label_options = [f"--label=fleetlog.{name}={value}" for name, value in labels.items()]
        binds = [_mount_option(at, mount) for at, mount in parents_first(mounts) if not mount.is_link]
        # The engine's own log is off, since secrets in it would not be masked.
        return [*self.argv, "run", "--rm", "--log-driver=none", *label_options, *binds, *options, *self.run_args]

    def user_options(self) -> list[str]:
        """Return the options that run a container as this user, with no more rights.

        What it writes is then the operator's.
        """
        is_rootless_podman = os.getuid() and "podman" in Path(self.argv[0]).resolve().name
        user = "--userns=keep-id" if is_rootless_podman else f"--user={os.getuid()}:{os.getgid()}"
        return [user, "--cap-drop=ALL", "--security-opt=no-new-privileges"]

    def image_command(self, image: str, *, pulls: bool) -> tuple[list[str], list[str]]:
        """Return an image's entrypoint and command. With `pulls`, a missing image is pulled first."""
        try:
            config = json.loads(self.call("image", "inspect", image))[0].get("Config") or {}
        except Refused:
            if not pulls:
                raise
            self.call("pull", "--quiet", image, timeout_s=_PULL_S)
            return self.image_command(image, pulls=False)
        return config.get("Entrypoint") or [], config.get("Cmd") or []

    def labelled(self, labels: dict[str, str]) -> list[str]:
        """Return the ids of the containers that have these labels."""
        filters = (f"--filter=label=fleetlog.{name}={value}" for name, value in labels.items())
        return self.call("ps", "--all", "--quiet", *filters).split()

    def remove(self, labels: dict[str, str]) -> None:
        """Kill and remove the containers that have these labels. A container outlives the client that started it."""
        with suppress(Refused, OSError):
            if found := self.labelled(labels):
                with suppress(Refused):
                    self.call("kill", *found)  # Podman's `rm` would first wait ten seconds
                self.call("rm", "--force", *found)


def _mount_option(at: Path, mount: Mount) -> str:
    fields = ["type=bind", f"src={mount.source}", f"dst={at}"]
    if not mount.writes:
        fields.append("readonly")
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"


def entrypoint_args(image: str, argv: Sequence[str]) -> list[str]:
    """Return the end of a `run` command line, which runs `argv` in place of the image's own command."""
    return [f"--entrypoint={argv[0]}", "--", image, *argv[1:]]
