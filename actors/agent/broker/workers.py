"""Runs one call of a verb, with no shell: in a container or, with no image, under bubblewrap with no network."""

import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fleetlog.actors.agent.broker.verbs import BrokerCommandSpec, BrokerParameterEffect
from fleetlog.actors.host.child import ProcessExit, ProcessSpec, capture_output
from fleetlog.actors.host.processes import SIDECAR_MARK
from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap, bwrap_command
from fleetlog.actors.host.sandbox.containers import ContainerEngine, entrypoint_args
from fleetlog.actors.host.sandbox.home.places import OperatorHome
from fleetlog.actors.host.sandbox.home.tools import InstalledToolFinder
from fleetlog.actors.host.sandbox.home.view import HomeAllowList
from fleetlog.actors.host.sandbox.mounts import Mounts, mounts_of
from fleetlog.actors.host.sandbox.path_policy import PathPolicy, system_files
from fleetlog.actors.instance.container_options import container_options, workload_mounts
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.errors import Refused


@dataclass(frozen=True)
class BrokerCommandRunner:
    """The launcher of the broker's workers, on one workspace."""

    instance: Instance
    engine: ContainerEngine
    workspace: Path

    def run(self, verb: BrokerCommandSpec, effect: BrokerParameterEffect) -> tuple[str, ProcessExit]:
        """Run a verb in a new worker, and return its output and how it ended."""
        notes = list[str]()
        with (
            TemporaryDirectory() as scratch,
            workload_mounts(verb, self.instance, self.workspace, Path(scratch), notes.append) as mounts,
        ):
            printed, ended = self._run(verb, effect, mounts, Path(scratch))
        return "\n".join((printed, *notes)), ended

    def _run(
        self, verb: BrokerCommandSpec, effect: BrokerParameterEffect, mounts: Mounts, scratch: Path
    ) -> tuple[str, ProcessExit]:
        # The broker's own label lets whoever ends it end its workers too.
        labels = {"sidecar": os.environ.get(SIDECAR_MARK, "none"), "worker": uuid4().hex}
        marks = {"FLEETLOG_WORKER": labels["worker"]}
        limit = timedelta(seconds=verb.timeout_seconds)
        if verb.image:
            options = [*container_options(verb, effect.env), *self.engine.user_options()]
            options += [f"--workdir={verb.workdir}"] if verb.workdir else []
            command = [*verb.command_line(*self.engine.image_command(verb.image, pulls=True)), *effect.append_command]
            argv = [*self.engine.run(labels, mounts, *options), *entrypoint_args(verb.image, command)]
            env = dict(os.environ)
        elif bubblewrap():
            command = [*verb.command_line([], []), *effect.append_command]
            path = os.environ.get("PATH", os.defpath)
            tools = self._tools(path, command[0], scratch)
            argv = bwrap_command(command, Path(verb.workdir or "/"), tools | mounts, network=False)
            env = {"PATH": path, "HOME": "/tmp", **effect.env}
        else:
            raise Refused("A worker with no image needs bubblewrap, which does not work here.")
        try:
            return capture_output(
                ProcessSpec(argv=argv, cwd=Path("/"), env=env | marks, marks=marks, timeout=limit, silence=limit)
            )
        finally:
            if verb.image:
                self.engine.remove(labels)

    def _tools(self, path: str, program: str, scratch: Path) -> Mounts:
        """Return read-only mounts of the system's programs and the operator's."""
        closed = (self.instance.root, Path.home().resolve())
        path_policy = PathPolicy((self.workspace.resolve(),), closed)
        view = HomeAllowList(OperatorHome(Path.home(), {"PATH": path}), path_policy, forbidden=(self.instance.root,))
        tools = InstalledToolFinder(view)
        tools.add_installed()
        tools.add_command(program)
        return mounts_of(PathPolicy((), closed, system_files()), scratch) | view.mounts(scratch)
