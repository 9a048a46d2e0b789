"""`join`: this machine as a node of another's fleet. It holds no state, and joins again whenever it loses the head."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil
import structlog

from fleetlog.actors.host.processes import end_children, is_alive, is_sidecar
from fleetlog.actors.host.systemd import SystemdNotifier
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.nodes import (
    JOIN_REFUSED_EXIT_CODE,
    NODE_DIR,
    NODE_HOME,
    NODE_TOKEN,
    ClusterJoinError,
    NodeAddress,
)
from fleetlog.actors.runtime import cluster
from fleetlog.actors.runtime.log_lines import MAX_LINE_BYTES, DiagnosticLogPrinter, send_lines
from fleetlog.actors.supervisor.frozen import FrozenProcessKiller
from fleetlog.actors.supervisor.instance_lock import (
    clean_up,
    end_fleet,
    has_lost_files,
    hold_instance,
    runtime_folder_of,
)
from fleetlog.actors.supervisor.log_rotation import trim_logs
from fleetlog.events.errors import Refused
from fleetlog.events.log.masking import SecretMasker

_TICK_S = 0.2
_SWEEP_EVERY_S = 2
_RETRY_AFTER_S = 2


def serve(instance: Instance, head: NodeAddress, token: str, name: str, labels: Mapping[str, str]) -> None:
    """Serve as a node until a signal comes. Its agents' open runs are then cut off, and are tried again elsewhere."""
    instance.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    printer = DiagnosticLogPrinter(SecretMasker([token]))
    notifier = SystemdNotifier()
    last_reported = ""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), hold_instance(instance):
        notifier.notify("READY=1")
        while True:
            arguments = [str(head), name, json.dumps(labels)]
            with runtime_folder_of(instance) as lines:
                lines.settimeout(_TICK_S)
                code, last_line = _run_child(instance, arguments, token, lines, printer, notifier)
            if code == JOIN_REFUSED_EXIT_CODE:
                raise Refused(last_line)
            if last_line != last_reported:
                structlog.get_logger().warning("waiting for the head", problem=last_line)
                last_reported = last_line
            time.sleep(_RETRY_AFTER_S)


def _run_child(
    instance: Instance,
    arguments: list[str],
    token: str,
    lines: socket.socket,
    printer: DiagnosticLogPrinter,
    notifier: SystemdNotifier,
) -> tuple[int, str]:
    """Run the child process that holds Ray until it ends, and return its exit code and its last line of output."""
    env = {name: value for name, value in os.environ.items() if name != NODE_TOKEN}
    env |= {FLEET_MARK: instance.id, NODE_DIR: str(instance.root), NODE_HOME: str(Path.home())}
    argv = [sys.executable, "-P", "-m", __name__, *arguments]
    swept_at = time.monotonic()
    killer = FrozenProcessKiller(instance)
    with (
        instance.head_output_file.open("a+b") as output,
        subprocess.Popen(
            argv, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True, bufsize=0
        ) as child,
    ):
        assert child.stdin
        try:
            child.stdin.write(f"{token}\n".encode())
            while child.poll() is None:
                notifier.ping_watchdog()
                with suppress(TimeoutError):
                    printer.received(lines.recv(MAX_LINE_BYTES))
                if time.monotonic() - swept_at > _SWEEP_EVERY_S:
                    if has_lost_files(instance):
                        break
                    for name in killer.kill_frozen({}):
                        structlog.get_logger().warning("replacing a frozen process", actor=name)
                    end_children(spare=lambda other: other.pid == child.pid or is_sidecar(other))
                    trim_logs(instance)
                    swept_at = time.monotonic()
        finally:
            child.kill()
            end_fleet(instance)
        output.seek(0)
        last_line = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        output.truncate(0)
    return child.returncode, last_line


def _child_main(head: str, name: str, labels: str) -> int:
    """Join the cluster and stay until Ray dies, and return the exit code. This runs in the child process."""
    instance = Instance(Path(os.environ[NODE_DIR]))
    send_lines(instance, actor="node")
    try:
        token = sys.stdin.readline().strip()
        pids = cluster.join(instance.runtime / "ray", NodeAddress.of(head), token, name, json.loads(labels))
        ray_processes = [psutil.Process(pid) for pid in pids.values()]
    except Refused as refusal:
        print(refusal, flush=True)
        return JOIN_REFUSED_EXIT_CODE if isinstance(refusal, ClusterJoinError) else 1
    structlog.get_logger().info("joined", head=head, name=name)
    while all(map(is_alive, ray_processes)):
        if select.select([sys.stdin], [], [], _TICK_S)[0]:  # its parent is gone
            clean_up(instance)
    print(f"The head at {head} is gone, or has given this node up.", flush=True)
    return 1


if __name__ == "__main__":
    os._exit(_child_main(*sys.argv[1:]))
