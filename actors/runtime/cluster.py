"""Ray. No other file imports it, and nothing starts it but `start`, which keeps it on loopback."""

import logging
import os
import site
from contextlib import suppress
from pathlib import Path
from typing import Any

_SWITCHES = {
    # Without these, Ray asks a public DNS address for its own IP and reports its usage.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # Under `uv run`, Ray would copy the working directory and build a second environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A worker's title would overwrite the environment by which its process is found again.
    "SPT_NOENV": "1",
}
_SYSTEM_CONFIG = {
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    # Ray would kill actors when other programs fill the memory, and run agents' tools at low priority.
    "memory_monitor_refresh_ms": 0,
    "worker_niceness": 0,
}


class ActorDied(Exception):
    """The call may or may not have been carried out."""


def start(folder: Path) -> list[int]:
    """Start a Ray of this process's own in a short, private folder. Returns the pids that it cannot live without.

    Call it on the main thread: Ray's processes die with the thread that started them.
    """
    home = folder / "home"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Ray probes cloud metadata addresses unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        del os.environ[name]
    os.environ.update(_SWITCHES, PYTHONUSERBASE=site.getuserbase(), HOME=str(home))
    # Ray puts the working directory on its workers' import path.
    os.chdir(home)

    import ray
    from ray._private.node import Node

    # Three helper processes that a fleet never uses, and that cost 140 MiB.
    for helper in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(Node, helper, lambda *_, **__: None)
    ray.init(
        address="local",
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        log_to_driver=False,
        logging_level=logging.ERROR,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(folder),
        _system_config=_SYSTEM_CONFIG,
    )
    node: Any = ray._private.worker.global_worker.node
    return [info.process.pid for kind in ("gcs_server", "raylet") for info in node.all_processes[kind]]


class Actor:
    """A handle, which can be passed to other actors."""

    def __init__(self, kind: type, *arguments: object, comes_back: bool = False) -> None:
        import ray

        options = {"num_cpus": 0, "max_restarts": -1 if comes_back else 0, "enable_task_events": False}
        self._handle: Any = ray.remote(kind).options(**options).remote(*arguments)

    def call(self, method: str, *arguments: object) -> Any:
        """Raises what the method raised."""
        import ray

        try:
            return ray.get(getattr(self._handle, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise ActorDied(str(error).partition("\n")[0]) from None

    def tell(self, method: str, *arguments: object) -> None:
        """A call that is not waited for, and may be lost."""
        getattr(self._handle, method).remote(*arguments)

    def kill(self) -> None:
        import ray

        with suppress(ray.exceptions.RayError, ValueError):
            ray.kill(self._handle)
