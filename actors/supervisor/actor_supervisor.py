"""Keeps each actor alive for as long as it is wanted: one thread an actor."""

import time
from collections.abc import Callable
from functools import partial
from threading import Lock, Thread

import structlog
from msgspec.structs import replace

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.nodes import Node, nodes_with
from fleetlog.actors.instance.process_registry import ProcessRegistry, write_registry
from fleetlog.actors.runtime import cluster
from fleetlog.actors.runtime.backoff import Backoff
from fleetlog.actors.runtime.cluster import ActorHandle
from fleetlog.actors.runtime.log_actor import LogActor
from fleetlog.actors.runtime.remote_log import RemoteLog
from fleetlog.actors.supervisor import entrypoints
from fleetlog.events.event import agent_stream
from fleetlog.events.log.folds import Folds
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import ControlState
from fleetlog.events.tasks import SCRIPTS

_SLEEP_S = 3600  # only an event wakes an agent, so this wait needs no clock


class ActorSupervisor:
    def __init__(self, instance: Instance, environ: dict[str, str], home: str, registry: ProcessRegistry) -> None:
        self._instance = instance
        self._home = home
        self._head, self._began = cluster.this_node(), time.monotonic()
        self._registry = registry
        self._registry_lock = Lock()
        self._reading = Lock()  # fifty threads that each read the settings' history at once would take 100 MiB
        self._awaited: set[str] | None = None
        self._log = ActorHandle(LogActor, instance, environ, comes_back=True)
        self._threads: dict[str, Thread] = {}
        Thread(target=self._keep, args=("log", self._serve_log), daemon=True).start()

    @property
    def finished(self) -> bool:
        return not any(thread.is_alive() for thread in self._threads.values())

    def keep(self, name: str, life: entrypoints.Entrypoint) -> None:
        self._start(name, partial(self._live, name, life))

    def keep_agent(self, agent: str, *, awake: bool) -> None:
        """The agent's actor runs now if `awake`, and after that whenever it has work."""
        name = agent_stream(agent)

        def lives_of_agent() -> None:
            nonlocal awake
            while awake or self._wait_for_work(agent):
                self._live(name, partial(entrypoints.agent, agent, self._head), self._node_for(agent))
                awake = False

        self._start(name, lives_of_agent)

    def ready_after(self, names: set[str]) -> None:
        """Call the fleet ready once these actors have begun."""
        with self._registry_lock:
            self._awaited = names - self._registry.pids.keys()
        self._note("", None)

    def _start(self, name: str, work: Callable[[], None]) -> None:
        if name not in self._threads or not self._threads[name].is_alive():
            self._threads[name] = Thread(target=self._keep, args=(name, work), daemon=True)
            self._threads[name].start()

    def _keep(self, name: str, work: Callable[[], None]) -> None:
        backoff = Backoff()
        while True:
            try:
                return work()
            except Exception as error:  # noqa: BLE001 - whatever ended it, it is started again
                detail = str(error.__cause__ or error)
                structlog.get_logger().warning("restarting an actor", actor=name, problem=detail)
                time.sleep(backoff.next_pause_s())

    def _serve_log(self) -> None:
        try:
            self._note("log", self._log.call("pid"))
            self._log.call("run")
        finally:
            self._note("log", None)

    def count_nodes(self) -> None:
        nodes = [replace(node, is_head=node.id == self._head) for node in cluster.nodes()]
        if (nodes := sorted(nodes, key=lambda node: (not node.is_head, node.name, node.id))) != self._registry.nodes:
            self._registry.nodes = nodes
            structlog.get_logger().info("nodes changed", nodes=", ".join(node.name for node in nodes))
            self._note("", None)

    def _node_for(self, agent: str) -> Node | None:
        """None for the head. A fleet that has just started gives its nodes time to join again."""
        setup, control = (folds := Folds(RemoteLog(self._log))).add(SettingsState()), folds.add(ControlState())
        while (own := setup.settings.agents.get(agent)) and own.node and not control.stopping_since:
            if found := nodes_with(own.node, cluster.nodes(), agent):
                return None if found[0].id == self._head else found[0]
            if (
                not self._registry.nodes
                or time.monotonic() > self._began + 2 * setup.settings.cluster.patience.total_seconds()
            ):
                break
            time.sleep(0.2)
            folds.catch_up()
        return None

    def _live(self, name: str, life: entrypoints.Entrypoint, node: Node | None = None) -> None:
        actor = ActorHandle(
            entrypoints.ActorHost,
            self._instance,
            self._log,
            None if node else self._home,
            node=node.id if node else None,
        )
        try:
            self._note(name, pid := actor.call("begin", life), node)
            structlog.get_logger().info("actor started", actor=name, pid=pid, **({"node": node.name} if node else {}))
            actor.call("run")
            structlog.get_logger().info("actor finished", actor=name)
        finally:
            self._note(name, None)
            actor.kill()

    def _wait_for_work(self, agent: str) -> bool:
        """False when no work can come: the fleet is stopping, or the agent was removed."""
        log = RemoteLog(self._log)
        folds = Folds(log)
        with self._reading:
            setup, control, inbox = folds.add(SettingsState()), folds.add(ControlState()), folds.add(Inbox(agent))
        while not control.stopping_since:
            if inbox.work:
                return True
            if agent != SCRIPTS and agent not in setup.settings.agents:
                break
            folds.take(log.wait(folds.unseen(), _SLEEP_S))
        return False

    def _note(self, name: str, pid: int | None, node: Node | None = None) -> None:
        with self._registry_lock:
            self._registry.remote.pop(name, None)
            self._registry.remote |= {name: node.name} if node else {}
            if pid:
                self._registry.pids[name] = pid
            else:
                self._registry.pids.pop(name, None)
            if self._awaited is not None:
                self._awaited -= self._registry.pids.keys()
                self._registry.ready = not self._awaited
            try:
                write_registry(self._instance, self._registry)
            except OSError as error:
                structlog.get_logger().warning("cannot write the list of processes", problem=str(error))
