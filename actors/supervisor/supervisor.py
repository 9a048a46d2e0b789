"""The supervisor: holds the instance's lock, keeps a head running, and leaves nothing behind. It never loads Ray."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from fleetlog.actors.agent.sidecars.pool import clean_up_sidecars
from fleetlog.actors.host.processes import end_children, halted_children, is_sidecar, is_suspended
from fleetlog.actors.host.pulses import note_progress, start_pulse
from fleetlog.actors.host.systemd import SystemdNotifier
from fleetlog.actors.instance.folder import FLEET_MARK
from fleetlog.actors.instance.nodes import JOIN_REFUSED_EXIT_CODE, NODE_TOKEN, NodeAddress
from fleetlog.actors.instance.process_registry import read_own_registry, read_registry
from fleetlog.actors.instance.run_tokens import gateway_url, renew_signing_key
from fleetlog.actors.instance.seed import add_secret
from fleetlog.actors.operations.budget.status import describe_billed_caps
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.runtime.backoff import Backoff
from fleetlog.actors.runtime.log_lines import MAX_LINE_BYTES, DiagnosticLogPrinter
from fleetlog.actors.supervisor.instance_lock import end_fleet, has_lost_files, hold_instance, runtime_folder_of
from fleetlog.actors.supervisor.log_rotation import trim_logs
from fleetlog.actors.supervisor.monitor import FleetMonitor
from fleetlog.events.control import FleetShutdownBegun, FleetStarted, FleetStopped
from fleetlog.events.errors import HOW_TO_SALVAGE, Refused, StorageError
from fleetlog.events.event import Event
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.fleet.control import FleetControlState

_TICK_S = 0.1
_CHECK_EVERY_S = 1
_SWEEP_EVERY_S = 2
_START_WITHIN_S = 120
_FIRST_START_TRIES = 3
_AFTER_DRAIN_S = 15


def supervise(caller: Caller) -> None:
    """Run the fleet until a signal ends it."""
    caller.must_be_operator("start the fleet")
    instance = caller.instance
    with hold_instance(instance):
        supervisor = _FleetSupervisor(caller)
        _prepare_for_nodes(caller)
        try:
            clean_up_sidecars(caller)
            supervisor.run()
        finally:
            clean_up_sidecars(caller, is_going_down=True)


def _prepare_for_nodes(fleet: OpenInstance) -> None:
    cluster_settings = fleet.settings.cluster
    if cluster_settings.listen and cluster_settings.ray:
        raise Refused("cluster.listen and cluster.ray are both set. Remove one, with `fleetlog config unset`.")
    if cluster_settings.listen:
        NodeAddress.of(cluster_settings.listen).must_be_free_here()
        if not fleet.recorder.secret(NODE_TOKEN):
            add_secret(fleet.instance, NODE_TOKEN, secrets.token_hex(32))
            fleet.refresh_settings()


class _FleetSupervisor:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._instance = caller.instance
        self._monitor = FleetMonitor(caller)
        self._checked_at = 0.0
        self._printer = DiagnosticLogPrinter(caller.log.masker)
        self._logger = structlog.get_logger()
        self._notifier = SystemdNotifier()
        self._signals = 0
        self._was_ready = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # ignored under nohup
                signal.signal(number, self._on_signal)

    def _on_signal(self, *_: object) -> None:
        self._signals += 1

    def run(self) -> None:
        self._record(FleetStarted(release=RELEASE, previous=fold(self._caller.log, FleetControlState()).release))
        start_pulse(self._instance.pulses, "supervisor")
        backoff = Backoff()
        failures = 0
        while not self._signals:
            try:
                with runtime_folder_of(self._instance) as lines, self._head_process() as head:
                    self._watch(head, lines)
                    if self._signals:
                        self._drain(head, lines)
                        break
            except (StorageError, OSError) as error:
                if not self._was_ready:
                    raise
                # A fleet that has been up outlasts a full disk, on which not even Ray's own files can be made.
                self._logger.warning("cannot restart Ray yet", problem=str(error))
                note_progress()
                self._notifier.ping_watchdog()
                time.sleep(backoff.next_pause_s())
                continue
            failures += 1
            if head.returncode == JOIN_REFUSED_EXIT_CODE or (not self._was_ready and self._caller.settings.cluster.ray):
                raise Refused(self._last_output_line())
            if HOW_TO_SALVAGE in self._last_output_line():
                raise Refused(self._last_output_line())
            if not self._was_ready and failures >= _FIRST_START_TRIES:
                raise Refused(
                    f"Ray did not start: {self._last_output_line()}. Check the free space in /tmp and the memory."
                )
            self._logger.warning("restarting Ray", problem=self._last_output_line())
            time.sleep(backoff.next_pause_s())
        with suppress(StorageError):
            self._record(FleetStopped())
        self._logger.info("fleet stopped")

    @contextmanager
    def _head_process(self) -> Iterator["subprocess.Popen[bytes]"]:
        instance = self._instance
        renew_signing_key(instance)
        instance.head_output_file.unlink(missing_ok=True)
        with (
            instance.head_output_file.open("ab") as output,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "fleetlog.actors.supervisor.head", instance.root],
                env=os.environ | {FLEET_MARK: instance.id},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the supervisor alone
            ) as head,
        ):
            try:
                yield head
            finally:
                head.kill()
                head.wait()
                end_fleet(instance)

    def _watch(self, head: "subprocess.Popen[bytes]", lines: socket.socket) -> None:
        """Print log lines and end orphans, until the head process exits or fails to start, or a signal comes."""
        began = swept_at = time.monotonic()
        ready = False
        dead = set[int]()
        while head.poll() is None and not self._signals:
            self._tick(lines)
            if not ready and (registry := read_registry(self._instance)) and registry.ready:
                ready = self._was_ready = True
                self._notifier.notify("READY=1")
                agents = ", ".join(self._caller.settings.agents) or "none"
                self._logger.info(
                    "fleet is ready",
                    root=str(self._instance.root),
                    agents=agents,
                    url=gateway_url(self._instance),
                    pid=os.getpid(),
                )
                if caps := describe_billed_caps(self._caller.settings):
                    self._logger.info(caps)
            if not ready and time.monotonic() - began > _START_WITHIN_S:
                return
            if time.monotonic() - swept_at > _SWEEP_EVERY_S:
                if has_lost_files(self._instance):
                    self._logger.warning("files have gone from the runtime folder", folder=str(self._instance.runtime))
                    return
                # Any other child is an orphan of an actor that was killed.
                end_children(spare=lambda child: child.pid == head.pid or is_sidecar(child))
                trim_logs(self._instance)
                # A Ray that is starting would wait half a minute for a process of its own that has died or is frozen.
                if not ready:
                    dead_before = dead
                    dead = halted_children(head.pid) | ({head.pid} if is_suspended(head.pid) else set())
                    if dead & dead_before:
                        return
                swept_at = time.monotonic()

    def _drain(self, head: "subprocess.Popen[bytes]", lines: socket.socket) -> None:
        drain = self._caller.settings.fleet.drain
        self._notifier.notify("STOPPING=1")
        self._logger.info("draining", at_most=str(drain), hint="a second Ctrl-C stops at once")
        with suppress(StorageError):  # with no room to record their ends, runs cannot finish
            self._record(FleetShutdownBegun())
            deadline = time.monotonic() + drain.total_seconds() + _AFTER_DRAIN_S
            while head.poll() is None and self._signals < 2 and time.monotonic() < deadline:
                self._tick(lines)

    def _tick(self, lines: socket.socket) -> None:
        """Check the fleet's health if that is due, and wait a moment for a log line to print."""
        note_progress()
        if time.monotonic() - self._checked_at > _CHECK_EVERY_S:
            self._checked_at = time.monotonic()
            self._monitor.check(read_own_registry(self._instance))
        if not self._monitor.needs_restart:
            self._notifier.ping_watchdog()
        lines.settimeout(_TICK_S)
        with suppress(TimeoutError):
            line = lines.recv(MAX_LINE_BYTES)
            self._caller.refresh_settings()  # learns any new secret
            self._printer.received(line)

    def _record(self, event: Event) -> None:
        self._caller.log.append(AppendRequest([event], "supervisor"))

    def _last_output_line(self) -> str:
        output = ""
        with suppress(FileNotFoundError):
            output = self._instance.head_output_file.read_text(errors="replace").strip()
        return self._caller.log.masker.mask(output.rpartition("\n")[2]) or "it gave no reason"
