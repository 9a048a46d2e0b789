"""Starting one sidecar, as a container or a process, and waiting until it is ready."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from fleetlog.actors.host.processes import SIDECAR_MARK, find_marked, start_daemon
from fleetlog.actors.host.sandbox.containers import ContainerEngine, entrypoint_args
from fleetlog.actors.host.sandbox.env_pipe import env_fifo, with_env_from_fifo
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.assets.sidecars import SECRET_FIFO, SidecarDefinitionFile
from fleetlog.actors.instance.container_options import WORKSPACE_PATH, container_options
from fleetlog.actors.instance.environment import inherited_variables
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.duration import format_duration
from fleetlog.events.errors import Refused
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.sidecars import SidecarStarting

TOKEN = "FLEETLOG_SIDECAR_TOKEN"
_POLL_S = 0.05
_CHECK_S = 10
# For an engine to make the container. The sidecar's own timeout begins after that.
_CREATION_TIMEOUT = timedelta(minutes=2)


@dataclass(frozen=True)
class SidecarLaunchContext:
    """What a run gives its sidecars at their start: its folders, its secrets and its cancellation."""

    instance: Instance
    workspace: Path
    scratch: Path
    resolve: Callable[[str], str]
    is_cancelled: Callable[[], bool]
    note: Callable[[str], None]


def marks_of(start: SidecarStarting) -> dict[str, str]:
    """Return the environment variables by which a sidecar's processes are found."""
    return {SIDECAR_MARK: start.id}


def start(
    sidecar: SidecarDefinitionFile,
    begun: SidecarStarting,
    env: Mapping[str, str],
    context: SidecarLaunchContext,
    engine: ContainerEngine,
    mounts: Mounts,
) -> None:
    """Start a sidecar, and wait until it is ready. Raises Refused if it ends or times out first."""
    definition = sidecar.definition
    interface = definition.interface
    plain = {name: value for name, value in env.items() if definition.env.get(name) == value}
    secrets = {name: value for name, value in env.items() if name not in plain}
    if begun.owner:
        plain[WORKSPACE_PATH] = str(context.workspace)
    volume = context.instance.volume(interface.volume) if interface.kind == "volume" and interface.volume else None
    with env_fifo(secrets, context.scratch) as (fifo, was_read):
        if definition.process:
            given = {"PORT": begun.port, "VOLUME": volume, "FLEETLOG_ROOT": context.instance.root}
            variables = (
                inherited_variables(os.environ) | {name: str(value) for name, value in given.items() if value} | plain
            )
            argv = with_env_from_fifo(fifo, [os.path.expanduser(word) for word in definition.process])  # noqa: PTH111
        else:
            mounts = dict(mounts)
            if volume:
                mounts[Path(interface.mountpoint or "")] = Mount(volume, writes=True)
            if secrets:
                mounts[SECRET_FIFO] = Mount(fifo)
            options = [f"--publish={begun.host}:{begun.port}:{interface.port}"] if begun.port else []
            options += [f"--name=fleetlog-{begun.id}", *container_options(definition, plain)]
            command = definition.command_line(*engine.image_command(str(definition.image), pulls=True))
            argv = engine.run({"sidecar": begun.id}, mounts, *options)
            argv += entrypoint_args(
                str(definition.image), with_env_from_fifo(SECRET_FIFO, command) if secrets else command
            )
            variables = {name: value for name, value in os.environ.items() if not name.startswith("FLEETLOG_")}
        with start_daemon(argv, sidecar.file.parent, variables | marks_of(begun)) as output_tail:
            has_begun = was_read if definition.process or secrets else partial(_is_created, engine, begun)
            is_ready = partial(_is_ready, sidecar, begun, engine, variables)
            for probe, timeout in ((has_begun, _CREATION_TIMEOUT), (is_ready, definition.readiness.timeout_duration)):
                if problem := _wait_for(probe, timeout, begun, context):
                    output = _masked(output_tail(), secrets.values())
                    detail = f" It said: {output}" if output else ""
                    raise Refused(f"The sidecar {sidecar.name} {problem}. Check {sidecar.file}.{detail}")


def _masked(words: str, secrets: Iterable[str]) -> str:
    """Mask the secrets in a sidecar's output, word by word.

    The output has lost a secret's line ends, and may have lost its start.
    """
    whole = (*secrets, *secret_providers.revealed)
    return SecretMasker(word for secret in whole for word in (" ".join(secret.split()), *secret.split())).mask(words)


def _wait_for(
    probe: Callable[[], bool], timeout: timedelta, begun: SidecarStarting, context: SidecarLaunchContext
) -> str | None:
    """Wait until `probe` passes. Return what went wrong, if it never does."""
    deadline = time.monotonic() + timeout.total_seconds()
    misses = 0
    while not probe():
        if context.is_cancelled() or time.monotonic() > deadline:
            return f"was not ready within {format_duration(timeout)}"
        time.sleep(_POLL_S)
        # A process shows no environment in the instant of an exec, so it has to be missed twice.
        misses = 0 if find_marked(marks_of(begun)) else misses + 1
        if misses > 1:
            return None if probe() else "ended before it was ready"
    return None


def _is_created(engine: ContainerEngine, begun: SidecarStarting) -> bool:
    return bool(engine.call("ps", "--quiet", f"--filter=label=fleetlog.sidecar={begun.id}").strip())


def _is_ready(
    sidecar: SidecarDefinitionFile, begun: SidecarStarting, engine: ContainerEngine, env: Mapping[str, str]
) -> bool:
    ready = sidecar.definition.readiness
    with suppress(OSError, Refused, subprocess.SubprocessError):
        if ready.mode == "healthcheck" and begun.in_container:
            engine.call("exec", f"fleetlog-{begun.id}", *ready.command, timeout_s=_CHECK_S)
        elif ready.mode == "healthcheck":
            folder = sidecar.file.parent
            subprocess.run(
                ready.command, input=b"", capture_output=True, cwd=folder, env=env, timeout=_CHECK_S, check=True
            )
        elif ready.mode != "none":
            # An engine's port forwarder accepts at once, and hangs up if nothing listens behind it.
            with socket.create_connection((begun.host, begun.port or 0), 1) as probe, suppress(TimeoutError):
                probe.settimeout(0.2 if begun.in_container else 0.001)
                return bool(probe.recv(1))
        return True
    return False
