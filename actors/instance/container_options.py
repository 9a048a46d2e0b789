"""The mounts and options of a workload: a sidecar's container, or a worker of the broker."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fleetlog.actors.host.sandbox.containers import ContainerEngine
from fleetlog.actors.host.sandbox.git_guard import GitGuard, git_folder_of
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts, relocate_mounts
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.instance.assets.sidecars import ENGINE_SOCKET, ContainerSpec
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.settings import Settings

WORKSPACE_PATH = "SWARMFORGE_WORKSPACE_HOST_PATH"


def engine_of(settings: Settings) -> ContainerEngine:
    return ContainerEngine(settings.containers.engine, settings.containers.run_args)


def path_policy_for(instance: Instance, workdir: Path) -> PathPolicy:
    """Return the path policy of a work directory.

    It has the git directory of a worktree or a submodule too, and hides the fleet's own files.
    """
    folders = (workdir.resolve(), git_folder_of(workdir.resolve()))
    return PathPolicy(tuple(filter(None, folders)), tuple(path.resolve() for path in instance.protected_paths))


@contextmanager
def workload_mounts(
    spec: ContainerSpec, instance: Instance, workspace: Path, scratch: Path, note: Callable[[str], None]
) -> Iterator[Mounts]:
    """Yield a workload's mounts.

    The block must last as long as the workload, for the git guard to keep its view in step.
    """
    mounts: Mounts = {}
    with ExitStack() as stack:
        for word, target, writes in sorted(spec.mounted(), key=lambda each: each[2]):
            if word == "workspace":
                guarded = GitGuard().mounts(path_policy_for(instance, workspace), scratch, note, writes=writes)
                mounts |= relocate_mounts(stack.enter_context(guarded), workspace.resolve(), target)
            else:
                mounts[target] = Mount(ENGINE_SOCKET, writes)
        yield mounts


def container_options(spec: ContainerSpec, env: Mapping[str, str]) -> list[str]:
    options = [f"--env={name}={value}" for name, value in env.items()]
    options += [f"--network={name}" for name in spec.networks]
    if spec.resources.memory:
        options.append(f"--memory={spec.resources.memory}")
    return options
