"""Starts Ray and its actors, with the switches that keep it on loopback unless it is given an address.

Only this file and `ray_patches.py` import Ray.
"""

import logging
import os
import site
import socket
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import structlog

from fleetlog.actors.instance.nodes import NODE_TOKEN, ClusterJoinError, Node, NodeAddress
from fleetlog.actors.runtime import ray_patches
from fleetlog.actors.runtime.port_binding import confine_ports

STOCK_RAY = "FLEETLOG_STOCK_RAY"  # set it to run without the patches
_ADDRESS = "FLEETLOG_RAY_ADDRESS"  # of this node, where the fleet has more than one
_SWITCHES = {
    # Without these, Ray asks a public DNS address for its own IP and reports its usage.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # Under `uv run`, Ray would copy the working directory and build a second environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A worker's title would overwrite the environment by which its process is found again.
    "SPT_NOENV": "1",
    # Its own log files would grow to 2.5 GB each.
    "RAY_ROTATION_MAX_BYTES": str(2**21),
    "RAY_ROTATION_BACKUP_COUNT": "1",
}
_SYSTEM_CONFIG = {
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    # Ray would kill actors when other programs fill the memory, and run agents' tools at low priority.
    "memory_monitor_refresh_ms": 0,
    "worker_niceness": 0,
    # The raylet holds each agent's standard input open, so an idle one ends with it.
    "enable_pipe_based_agent_to_parent_health_check": True,
}
_STORE_BYTES = 100 * 2**20


EssentialPids = dict[str, int]  # the pids of the processes that Ray cannot work without, by name


class DeadActorError(Exception):
    """An actor died during a call, which may or may not have been carried out."""


def start(
    folder: Path, listen: NodeAddress | None = None, token: str | None = None, timeout_s: float = 30
) -> EssentialPids:
    """Start a Ray of this process's own in a short, private folder.

    Call it on the main thread: Ray's processes die with the thread that started them.
    """
    variables = {}
    if listen and token:
        variables = {"RAY_GCS_SERVER_PORT": str(listen.port), _ADDRESS: listen.host, **_tls(folder, token, listen.host)}
    helpers = _prepare(folder, token, variables)
    import ray

    # A node that misses three checks is dead, and one that has lost the head for as long ends itself.
    multi_node_config = {
        "health_check_initial_delay_ms": 5000,
        "health_check_period_ms": int(timeout_s * 50),
        "health_check_timeout_ms": int(timeout_s * 300),
        "health_check_failure_threshold": 3,
        "gcs_rpc_server_reconnect_timeout_s": max(int(timeout_s), 1),
    }
    ray.init(
        address="local",
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=_STORE_BYTES,
        log_to_driver=False,
        logging_level=logging.ERROR,
        _node_ip_address=listen.host if listen else "127.0.0.1",
        _temp_dir=str(folder),
        _system_config=_SYSTEM_CONFIG | (multi_node_config if listen else {}),
    )
    node: Any = ray._private.worker.global_worker.node
    gcs, raylet = (node.all_processes[kind][0].process.pid for kind in ("gcs_server", "raylet"))
    keep_to_address(gcs, raylet, os.getpid())
    return {"gcs": gcs, "raylet": raylet, **helpers}


def join(folder: Path, head: NodeAddress, token: str, name: str, labels: Mapping[str, str]) -> EssentialPids:
    """Start a Ray node that joins the fleet at `head`. As with `start`, call it on the main thread."""
    from fleetlog.actors.runtime.node_tls import must_share_token

    tls = _tls(folder, token, head.local_address())
    must_share_token(head, tls)
    return _start_node(folder, head, token, name, labels, tls)


def _start_node(
    folder: Path, head: NodeAddress, token: str | None, name: str, labels: Mapping[str, str], tls: Mapping[str, str]
) -> EssentialPids:
    node_address = head.local_address()
    helpers = _prepare(folder, token, {_ADDRESS: node_address, **tls})
    from ray._private.node import Node as RayNode
    from ray._private.parameter import RayParams
    from ray.exceptions import AuthenticationError

    parameters = RayParams(
        gcs_address=str(head),
        node_ip_address=node_address,
        node_name=name,
        labels=dict(labels),
        num_gpus=0,
        object_store_memory=_STORE_BYTES,
        temp_dir=str(folder),
        include_dashboard=False,
    )
    try:
        import_module("ray._raylet").GcsClient(address=str(head)).check_alive([], timeout=10)
        node: Any = RayNode(parameters, head=False, shutdown_at_exit=False)
    except AuthenticationError:
        raise ClusterJoinError(
            f"{head} refuses the token. Give the value of {NODE_TOKEN} in the head's .env."
        ) from None
    except RuntimeError as error:
        if "Version mismatch" in str(error):
            raise ClusterJoinError(
                f"{' '.join(str(error).split())} Install the same Python and Fleetlog on both."
            ) from None
        raise
    keep_to_address(raylet := node.all_processes["raylet"][0].process.pid)
    return {"raylet": raylet, **helpers}


def attach(folder: Path, head: NodeAddress, token: str | None) -> EssentialPids:
    """Join an existing cluster, and become its driver. The fleet's own actors then stay on this machine's node."""
    from fleetlog.actors.runtime.node_tls import TLS_VARIABLES

    # That cluster decides whether there is TLS, and issues the certificates.
    tls = {name: os.environ[name] for name in TLS_VARIABLES if name in os.environ}
    pids = _start_node(folder, head, token, socket.gethostname(), {}, tls)
    import ray

    ray.init(
        address=str(head),
        log_to_driver=False,
        logging_level=logging.ERROR,
        _node_ip_address=head.local_address(),
        _temp_dir=str(folder),  # which picks its own node among any on this machine
    )
    keep_to_address(os.getpid())
    return pids


def _tls(folder: Path, token: str, address: str) -> dict[str, str]:
    from fleetlog.actors.runtime.node_tls import issue_certificate  # only a fleet with nodes loads its library

    return issue_certificate(folder / "tls", token, address)


def keep_to_address(*pids: int) -> None:
    """Close these processes' ports on every interface but that of the node's address. An actor does so first."""
    for pid in pids if _ADDRESS in os.environ else ():
        try:
            confine_ports(pid, os.environ[_ADDRESS])
        except OSError as error:
            structlog.get_logger().warning("a port of Ray's stays open on every interface", problem=str(error))


def nodes() -> list[Node]:
    """Return the cluster's live nodes."""
    import ray

    return [
        Node(
            id=each["NodeID"],
            name=each["NodeName"],
            address=each["NodeManagerAddress"],
            labels={key: value for key, value in each["Labels"].items() if not key.startswith("ray.io/")},
        )
        for each in ray.nodes()  # type: ignore[no-untyped-call]
        if each["Alive"]
    ]


def this_node() -> str:
    import ray

    return ray.get_runtime_context().get_node_id()


def keep_private(folder: Path, token: str | None = None) -> None:
    """Set the switches that keep Ray from contacting any outside address. Call this before Ray is imported."""
    home = folder / "home"
    (home / ".ray").mkdir(mode=0o700, parents=True, exist_ok=True)
    # Ray probes cloud metadata addresses unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in [name for name in os.environ if name.startswith("RAY_") or name == _ADDRESS]:
        del os.environ[name]
    if token:
        (home / ".ray/auth_token").write_text(token)
        # An actor gives the operator's HOME back to its runs, and Ray must still find the file.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(home / ".ray/auth_token"))
    os.environ.update(_SWITCHES, PYTHONUSERBASE=site.getuserbase(), HOME=str(home))
    # Ray puts the working directory on its workers' import path.
    os.chdir(home)


def _prepare(folder: Path, token: str | None, variables: Mapping[str, str]) -> EssentialPids:
    """Set the switches, and then apply the patches. Returns the processes that the patches started."""
    keep_private(folder, token)
    os.environ.update(variables)
    return {} if os.environ.get(STOCK_RAY) else {"forks": ray_patches.apply(folder)}


class ActorHandle:
    """A handle on a Ray actor, which can be passed to other actors."""

    def __init__(self, kind: type, *arguments: object, restarts: bool = False, node: str | None = None) -> None:
        """Start an actor of class `kind`, on this node unless another is named."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        options = {
            "num_cpus": 0,
            "max_restarts": -1 if restarts else 0,
            "enable_task_events": False,
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node or this_node(), soft=False),
        }
        self._handle: Any = ray.remote(kind).options(**options).remote(*arguments)

    def call(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        """Call a method and return its result. Raises what the method raised, `DeadActorError` or `TimeoutError`.

        A call to an actor that has started needs no timeout: a frozen one is killed, which ends the call.
        """
        import ray

        try:
            return ray.get(getattr(self._handle, method).remote(*arguments), timeout=timeout_s)
        except ray.exceptions.GetTimeoutError:
            raise TimeoutError(f"it gave no answer within {timeout_s} s") from None
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise DeadActorError(str(error).partition("\n")[0]) from None

    def tell(self, method: str, *arguments: object) -> None:
        """Call a method without waiting. The call may be lost, or overtaken by a later one."""
        getattr(self._handle, method).remote(*arguments)

    def kill(self) -> None:
        import ray

        with suppress(ray.exceptions.RayError, ValueError):
            ray.kill(self._handle)
