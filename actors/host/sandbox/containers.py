"""Docker or Podman."""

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

from fleetlog.actors.host.sandbox.mounts import Mounts, in_order
from fleetlog.events.errors import Refused

_PULL_S = 900


class ContainerEngine(Struct, frozen=True):
    command: tuple[str, ...] = ()  # with none, whichever is installed
    run_args: tuple[str, ...] = ()

    @property
    def argv(self) -> tuple[str, ...]:
        if not (program := next(filter(None, map(shutil.which, self.command[:1] or ("podman", "docker"))), None)):
            raise Refused("A container needs Podman or Docker. Install one, or correct containers.engine.")
        return program, *self.command[1:]

    def call(self, *arguments: str, timeout_s: float = 60) -> str:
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
        """Up to the image's name."""
        marks = [f"--label=fleetlog.{name}={value}" for name, value in labels.items()]
        binds = [
            f"--mount={_csv('type=bind', f'src={m.source}', f'dst={at}', *['readonly'] * (not m.writes))}"
            for at, m in in_order(mounts)
            if not m.is_link
        ]
        # The engine's own log of the output would pass no masker.
        return [*self.argv, "run", "--rm", "--log-driver=none", *marks, *binds, *options, *self.run_args]

    def as_this_user(self) -> list[str]:
        """With no more rights than that, so that what it writes is the operator's."""
        is_rootless_podman = os.getuid() and "podman" in Path(self.argv[0]).resolve().name
        user = "--userns=keep-id" if is_rootless_podman else f"--user={os.getuid()}:{os.getgid()}"
        return [user, "--cap-drop=ALL", "--security-opt=no-new-privileges"]

    def start_of(self, image: str, *, pulls: bool) -> tuple[list[str], list[str]]:
        """An image's entrypoint and command."""
        try:
            config = json.loads(self.call("image", "inspect", image))[0].get("Config") or {}
        except Refused:
            if not pulls:
                raise
            self.call("pull", "--quiet", image, timeout_s=_PULL_S)
            return self.start_of(image, pulls=False)
        return config.get("Entrypoint") or [], config.get("Cmd") or []

    def labelled(self, labels: dict[str, str]) -> list[str]:
        return self.call(
            "ps", "--all", "--quiet", *(f"--filter=label=fleetlog.{k}={v}" for k, v in labels.items())
        ).split()

    def remove(self, labels: dict[str, str]) -> None:
        """A container outlives the client that started it."""
        with suppress(Refused, OSError):
            if found := self.labelled(labels):
                with suppress(Refused):
                    self.call("kill", *found)  # Podman's `rm` would first wait ten seconds
                self.call("rm", "--force", *found)


def _csv(*fields: str) -> str:
    csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
    return line.getvalue()


def instead(image: str, argv: Sequence[str]) -> list[str]:
    """The end of a `run`, for a command in place of the image's own."""
    return [f"--entrypoint={argv[0]}", "--", image, *argv[1:]]
