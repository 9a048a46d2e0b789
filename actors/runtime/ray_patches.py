"""Patches to Ray's private parts that save memory and start-up time. The fleet also runs without them.

Run as a module, this is the fork server: the process of which every actor is a fork.
"""

import gc
import os
import runpy
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from fleetlog.actors.runtime import fork_server

# What most actors need, which their common parent loads for them.
_PRELOADED = tuple(
    f"fleetlog.actors.{name}"
    for name in ("supervisor.entrypoints", "runtime.log_actor", "agent.agent", "agent.runners.registry")
)
# At Python's 700, a new process spends a fifth of its imports on collections that find nothing.
_COLLECT_AFTER_OBJECTS = 50_000


def apply(folder: Path) -> int:
    """Patch Ray in this process, whose switches must be set already. Returns the pid of the fork server."""
    pid = _start_fork_server(folder / "forks")
    _load_ray()
    _skip_helper_processes()
    _lighten_raylet()
    return pid


def _start_fork_server(path: Path) -> int:
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listening:
        listening.bind(str(path))
        os.environ[fork_server.SOCKET] = str(path)
        listening.listen(256)
        argv = [sys.executable, "-P", "-m", __name__, str(listening.fileno()), *_PRELOADED]
        return subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[listening.fileno()]).pid


def _skip_helper_processes() -> None:
    """Leave out three processes that a fleet never uses, and that cost 140 MiB."""
    from ray._private.node import Node as RayNode

    for helper in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(RayNode, helper, lambda *_, **__: None)


def _load_ray() -> None:
    """Import Ray as cheaply as possible, since every process of a fleet pays for it."""
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    from ray.util import serialization_addons

    # It loads pydantic and Starlette in case their objects pass between actors, which none do.
    serialization_addons.apply = lambda _: None


def _lighten_raylet() -> None:
    """Have workers be forks, and put idle programs in place of the dashboard and runtime environment agents.

    A fleet uses neither agent and each would load Ray, but the raylet needs their processes and waits for their ports.
    """
    from ray._private import services
    from ray._private.node import Node as RayNode

    native = import_module("ray._raylet")
    start_raylet = RayNode.start_raylet

    def start_lightly(node: Any, *arguments: Any, **options: Any) -> None:
        for port in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"):
            # Ray's own sign for a service that is not in use.
            native.persist_port(node.get_session_dir_path(), node.node_id, getattr(native, f"{port}_PORT_NAME"), -1)
        # This port must be a real one. It is held and never listened on, so that no other program can answer there.
        held = socket.socket()
        held.bind(("127.0.0.1", 0))
        # The raylet runs `python SETUP_WORKER_PATH WORKER_PATH`, and with these flags Python loads no package.
        node._ray_params.update(
            runtime_env_agent_port=held.getsockname()[1],
            setup_worker_path="-IS",
            worker_path=fork_server.__file__,
        )
        held.detach()
        start_raylet(node, *arguments, **options)

    idle = ["/bin/sh", "-c", "read _"]
    vars(services)["_build_python_executable_command_memory_profileable"] = lambda *_, **__: idle
    RayNode.start_raylet = start_lightly  # type: ignore[method-assign, assignment]


def _run_worker() -> None:
    gc.set_threshold(_COLLECT_AFTER_OBJECTS // 10)  # or a busy actor would hold 10 MiB of garbage
    sys.argv = [argument for argument in sys.argv if not argument.startswith("--language=")]
    runpy.run_module("ray._private.workers.default_worker", run_name="__main__")


if __name__ == "__main__":
    _load_ray()
    for module in sys.argv[2:]:
        import_module(module)
    fork_server.serve(socket.socket(fileno=int(sys.argv[1])), _run_worker)
