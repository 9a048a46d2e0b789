"""The head: the supervisor's child, which owns Ray and starts the actors. If Ray breaks, the head is replaced whole."""

import os
import select
import shutil
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import psutil
import structlog

from fleetlog.actors.connectors.registry import CONNECTORS
from fleetlog.actors.host.processes import end_children, end_marked, is_alive
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.nodes import NODE_TOKEN, UNWELCOME, JoinRefused, NodeAddress
from fleetlog.actors.instance.process_registry import ProcessRegistry
from fleetlog.actors.instance.recorder import ConfigRecorder
from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.runtime import cluster
from fleetlog.actors.runtime.log_lines import send_lines
from fleetlog.actors.supervisor import entrypoints
from fleetlog.actors.supervisor.actor_supervisor import ActorSupervisor
from fleetlog.actors.supervisor.daily_checkup import check_daily
from fleetlog.events.errors import Refused
from fleetlog.events.event import agent_stream
from fleetlog.events.log.file import LogFile
from fleetlog.events.log.folds import Folds, fold
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import ControlState
from fleetlog.events.tasks import SCRIPTS

_TICK_S = 0.2
_LOOK_AROUND_S = 1
_VAULT_S = 2


def lead(instance: Instance) -> int:
    """Run until the fleet has drained (0), or Ray or the supervisor has died (1)."""
    send_lines(instance, actor="head")
    environ, home, supervisor = dict(os.environ), str(Path.home()), os.getppid()
    log = LogFile(instance.log_file)
    caller = Caller(instance, log, ConfigRecorder(instance, log, environ, by=OPERATOR))
    has_nodes = bool((among := caller.refresh_settings().cluster).listen or among.ray)
    pids = _start_ray(caller)
    vitals = [psutil.Process(pid) for pid in pids.values()]
    supervision = ActorSupervisor(
        instance, environ, home, ProcessRegistry(supervisor, pids={"head": os.getpid(), **pids})
    )
    if has_nodes:
        supervision.count_nodes()

    folds = Folds(log)
    setup, control = folds.add(SettingsState()), folds.add(ControlState())
    warm = _warm_agents(log, setup)
    supervision.keep("gateway", entrypoints.gateway)
    supervision.keep("projector", entrypoints.projector)
    supervision.keep("heartbeat", entrypoints.heartbeat)
    for agent in (*setup.ever, SCRIPTS):
        supervision.keep_agent(agent, awake=agent in warm)
    supervision.ready_after({"log", "gateway", "projector", "heartbeat", *map(agent_stream, warm)})

    Thread(target=_watch_vault, args=(instance,), daemon=True).start()
    Thread(target=check_daily, args=(instance, environ), daemon=True).start()
    known, seen, looked = set(setup.settings.agents), 0, 0.0
    while not (control.stopping_since and supervision.finished):
        # The supervisor holds the other end of this pipe, and never writes to it.
        if select.select([sys.stdin], [], [], _TICK_S)[0]:
            end_children(spare=lambda _: False)
            end_marked({FLEET_MARK: instance.id})
            shutil.rmtree(instance.runtime, ignore_errors=True)
            return 1
        if (head := log.head()) == seen and time.monotonic() < looked + _LOOK_AROUND_S:
            continue
        seen, looked = head, time.monotonic()
        if not all(map(is_alive, vitals)):
            structlog.get_logger().error("Ray has died")
            return 1
        if has_nodes:
            supervision.count_nodes()
        folds.catch_up()
        if not control.stopping_since:
            for agent in setup.settings.agents:
                supervision.keep_agent(agent, awake=agent not in known)
            known = set(setup.settings.agents)
            supervision.keep("gateway", entrypoints.gateway)  # it ends when its port is changed
            caller.refresh_settings()
            for name, spec in CONNECTORS.items():
                if spec.is_configured(caller):
                    supervision.keep(name, partial(entrypoints.connector, name))
    return 0


def _start_ray(fleet: OpenInstance) -> cluster.Vitals:
    among, folder = fleet.settings.cluster, fleet.instance.runtime / "ray"
    token = fleet.recorder.secret(NODE_TOKEN) if among.listen or among.ray else None
    if among.ray:
        return cluster.attach(folder, NodeAddress.of(among.ray), token)
    if among.listen and not token:
        raise Refused(f"{NODE_TOKEN} has no value, and Ray must not listen without one")
    return cluster.start(
        folder, NodeAddress.of(among.listen) if among.listen else None, token, among.patience.total_seconds()
    )


def _watch_vault(instance: Instance) -> None:
    """Edits from outside are recorded within seconds, or for a large vault as soon as a hundredth of a core allows."""
    with open_caller(instance) as caller:
        while True:
            began = time.thread_time()
            with suppress(Refused, OSError):  # such as a full disk, which `status` shows
                caller.refresh_settings()  # learns any new secret
                caller.recorder.record_notes()
            time.sleep(min(max(_VAULT_S, 100 * (time.thread_time() - began)), 60))


def _warm_agents(log: LogFile, setup: SettingsState) -> list[str]:
    """Those that start with the fleet, the most recently active first. An actor costs 30 MiB, so the rest sleep."""

    def last_active(agent: str) -> float:
        time = fold(log, Inbox(agent)).last_active
        return time.timestamp() if time else 0

    here = (name for name, own in setup.settings.agents.items() if not own.node)
    return sorted(here, key=last_active, reverse=True)[: setup.settings.fleet.warm_agents]


if __name__ == "__main__":
    # Ray's own shutdown takes seconds, and the supervisor ends whatever is left anyway.
    try:
        os._exit(lead(Instance(Path(sys.argv[1]))))
    except Refused as refusal:
        print(refusal, flush=True)
        os._exit(UNWELCOME if isinstance(refusal, JoinRefused) else 1)
