"""The lifecycle of sidecars, kept in the log: reuse, recreation, and the clean-up of what a crash left."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from random import randrange
from uuid import uuid4

import psutil

from fleetlog.actors.agent.sidecars import launching
from fleetlog.actors.agent.sidecars.consent import must_be_approved
from fleetlog.actors.agent.sidecars.launching import SidecarLaunchContext, marks_of
from fleetlog.actors.host.locks import locked
from fleetlog.actors.host.processes import end_marked, find_marked, is_alive
from fleetlog.actors.host.sandbox.containers import ContainerEngine
from fleetlog.actors.host.sandbox.mounts import Mounts
from fleetlog.actors.instance.assets.sidecars import SidecarDefinitionFile
from fleetlog.actors.instance.container_options import engine_of, workload_mounts
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.secret_providers import forget
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest, EventLog
from fleetlog.events.rules.runs.sidecars import SidecarState
from fleetlog.events.sidecars import SidecarReady, SidecarStarting, SidecarStopped
from fleetlog.events.text import Text

_LOWEST_PORT = 1024


@dataclass(frozen=True)
class RunningSidecar:
    """A sidecar that is ready, with the event that started it."""

    sidecar: SidecarDefinitionFile
    start: SidecarStarting
    token: str | None = None  # given to a run's own sidecar process, so that it can tell that run from other callers


@dataclass(frozen=True)
class SidecarPool:
    """The starter and stopper of an instance's sidecars. Its only state is the log."""

    instance: Instance
    log: EventLog
    engine: ContainerEngine
    by: str
    cause: int | None = None

    @contextmanager
    def running(
        self, sidecars: Sequence[SidecarDefinitionFile], context: SidecarLaunchContext, run: str
    ) -> Iterator[list[RunningSidecar]]:
        """Yield a run's sidecars once all are ready, or raise Refused.

        Nothing starts unless each is approved and has its secrets. Those that are not shared end with the block.
        """
        state = fold(self.log, SidecarState())
        for sidecar in sidecars:
            must_be_approved(state, sidecar)
        began = time.monotonic()
        envs = [_env_of(each, context) for each in sidecars]
        self.sweep()
        with ExitStack() as stack:
            found = list[RunningSidecar]()
            for sidecar, env in zip(sidecars, envs, strict=True):
                definition = sidecar.definition
                mounts = stack.enter_context(
                    workload_mounts(definition, self.instance, context.workspace, context.scratch, context.note)
                )
                if definition.lifecycle == "shared":
                    found.append(self._shared(sidecar, context, mounts, began))
                else:
                    found.append(self._start(sidecar, env, context, mounts, run))
                    stack.callback(self.stop, found[-1].start, "Its run ended.")
            yield found

    def _shared(
        self, sidecar: SidecarDefinitionFile, context: SidecarLaunchContext, mounts: Mounts, began: float
    ) -> RunningSidecar:
        """Return the running copy of a shared sidecar, or start one if it is gone or its definition changed."""
        with locked(self.instance.data / f"sidecar-{sidecar.name}.lock"):
            state = fold(self.log, SidecarState())
            for start in state.shared(sidecar.name):
                is_current = start.digest == sidecar.digest
                if is_current and start.id in state.ready and find_marked(marks_of(start)):
                    return RunningSidecar(sidecar, start)
                self.stop(start, "It was no longer running." if is_current else "Its definition changed.")
            forget(before=began)  # it keeps its secrets while it runs, so a restart must not get cached ones
            return self._start(sidecar, _env_of(sidecar, context), context, mounts, None)

    def _start(
        self,
        sidecar: SidecarDefinitionFile,
        env: Mapping[str, str],
        context: SidecarLaunchContext,
        mounts: Mounts,
        run: str | None,
    ) -> RunningSidecar:
        me = psutil.Process()
        host, port = _address(sidecar)
        start = SidecarStarting(
            name=sidecar.name,
            id=uuid4().hex[:16],
            digest=sidecar.digest,
            definition=Text.of(sidecar.canonical_json),
            in_container=not sidecar.definition.process,
            owner=(me.pid, me.create_time()) if run else None,
            run=run,
            host=host,
            port=port,
        )
        token = f"flr_{uuid4().hex}" if run and sidecar.definition.process else None
        if token:
            env = {**env, launching.TOKEN: token}
        self._record(start)
        try:
            launching.start(sidecar, start, env, context, self.engine, mounts)
        except BaseException as error:
            self.stop(start, str(error) or "Its start was interrupted.")
            raise
        self._record(SidecarReady(name=start.name, id=start.id))
        return RunningSidecar(sidecar, start, token)

    def stop(self, start: SidecarStarting, reason: str) -> None:
        if start.in_container:
            self.engine.remove({"sidecar": start.id})
        end_marked(marks_of(start))
        self._record(SidecarStopped(name=start.name, id=start.id, reason=Text.of(reason)))

    def sweep(self, also: Callable[[SidecarStarting], bool] = lambda _: False, reason: str = "") -> list[str]:
        """Stop the sidecars whose owner is gone, and those that `also` picks. Return the names of the latter."""
        ended = list[str]()
        for start in list(fold(self.log, SidecarState()).open.values()):
            if start.owner and not _is_running(*start.owner):
                self.stop(start, "The process of its run had ended.")
            elif also(start):
                self.stop(start, reason)
                ended.append(start.name)
        return ended

    def _record(self, event: Event) -> None:
        self.log.append(AppendRequest([event], self.by, self.cause))


def sidecar_pool_of(caller: Caller) -> SidecarPool:
    return SidecarPool(caller.instance, caller.log, engine_of(caller.settings), caller.by)


def clean_up_sidecars(caller: Caller, *, is_going_down: bool = False) -> None:
    """Remove the sidecars and containers that runs left behind.

    Call it only when no run is open. An engine keeps a container whose client was killed.
    """
    with suppress(Refused):  # as on a full disk
        sidecar_pool_of(caller).sweep(lambda each: is_going_down and not each.owner, "The fleet went down.")
        if any(each.sandbox == "container" for each in caller.settings.agents.values()):
            engine_of(caller.settings).remove({"fleet": caller.instance.id})


def _env_of(sidecar: SidecarDefinitionFile, context: SidecarLaunchContext) -> dict[str, str]:
    return {name: context.resolve(value) for name, value in sidecar.definition.env.items()}


def _is_running(pid: int, began: float) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return is_alive(process) and abs(process.create_time() - began) < 2
    return False


def _address(sidecar: SidecarDefinitionFile) -> tuple[str | None, int | None]:
    """Choose a sidecar's host and port, if it listens.

    A container gets a loopback address of its own, so that each run's copy can keep the port that it declares.
    """
    definition = sidecar.definition
    declared = definition.interface.port or 0
    if not definition.listens:
        return None, None
    if definition.process:
        host = "127.0.0.1"
        ports = [declared]
    else:
        host = f"127.{randrange(1, 255)}.{randrange(256)}.{randrange(1, 255)}"
        ports = [declared, 0] if declared >= _LOWEST_PORT else [0]  # 0 takes any free port
    for port in ports:
        with suppress(OSError), socket.create_server((host, port)) as probe:
            return host, probe.getsockname()[1]
    raise Refused(
        f"{sidecar.file}: interface.port {declared} is taken. Leave it out and listen on $PORT, or make it shared."
    )
