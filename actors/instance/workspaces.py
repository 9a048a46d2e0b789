"""Where each issue, and each task in a git project, is worked on."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from pathlib import Path

from fleetlog.actors.host.locks import locked_unless
from fleetlog.actors.host.worktrees.target_branch import TargetBranch
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.identity import web_url
from fleetlog.actors.instance.projects import is_operators, repository_around
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.settings import RepositorySettings, Settings

# The endings of the names of a change's scratch worktrees.
MERGE_SCRATCH = "-merge"
BASE_SCRATCH = "-base"


def repository_of(settings: Settings, task: Task) -> RepositorySettings | None:
    """Return the repository in which an issue is worked."""
    return repository_of_team(settings, task.issue.details.team if task.issue else "")


def repository_of_team(settings: Settings, team: str) -> RepositorySettings | None:
    """Return the repository that lists the team, or else the first that lists none."""
    repos = settings.github.repos.values()
    listing = (repo for repo in repos if team.lower() in map(str.lower, repo.teams))
    return next(listing, None) or next((repo for repo in repos if not repo.teams), None)


def workspace_of(instance: Instance, settings: Settings, task: Task) -> Worktree:
    """Return the worktree of an issue: of its GitHub repository, or else of its agent's own."""
    name = task.id.replace(":", "-")
    folder = instance.root / "work/_issues" / name
    branch = f"fleetlog/{name.lower()}"
    if repo := repository_of(settings, task):
        clone = instance.root / "work/_repos" / f"{repo.repo}.git"
        url = f"{web_url(settings)}/{repo.repo}.git"
        return Worktree(folder, branch, instance.trash / name, clone, url, f"origin/{repo.base or 'HEAD'}")
    agent_settings = settings.agents.get(task.spec.list)
    workdir = agent_settings.workdir if agent_settings else None
    local = repository_around(instance, instance.workdir(task.spec.list, workdir)) if workdir else None
    is_usable = local and is_operators(instance, settings, local)
    return Worktree(folder, branch, instance.trash / name, local if is_usable else None)


def worktree_in(instance: Instance, project: str, branch: str, base: str = "HEAD") -> Worktree:
    """Return the worktree for a branch of a local project."""
    name = branch.rpartition("/")[2]
    return Worktree(instance.worktrees / name, branch, instance.trash / name, Path(project), base=base)


def worktree_of(instance: Instance, change: Change) -> Worktree:
    return worktree_in(instance, change.begun.repository, change.branch, change.begun.base)


@contextmanager
def scratch_worktree(instance: Instance, repository: Path, base: str, name: str) -> Iterator[Worktree]:
    """Yield a worktree, not yet made, for Fleetlog's own merges and tests. It is deleted afterwards.

    Whoever uses a name holds a lock for it, so one that a crash left is deleted too.
    """
    scratch = worktree_in(instance, str(repository), f"fleetlog/{name}", base)
    _discard_if_left(scratch)
    try:
        yield scratch
    finally:
        if scratch.folder.exists():
            scratch.discard()


def discard_scratch_of(worktree: Worktree) -> None:
    """Delete what a crash left of a change's trial merges: that of its accept, and that of what it builds on."""
    for suffix in (MERGE_SCRATCH, BASE_SCRATCH):
        folder, trash = (each.with_name(each.name + suffix) for each in (worktree.folder, worktree.trash))
        _discard_if_left(Worktree(folder, worktree.branch + suffix, trash, worktree.repository))


def _discard_if_left(scratch: Worktree) -> None:
    if scratch.folder.exists() or scratch.tip():
        scratch.discard()


def occupying_checkout(
    instance: Instance, folder: Path, is_cancelled: Callable[[], bool]
) -> AbstractContextManager[None]:
    """Hold the lock that keeps two tasks from working in place in one checkout at once."""
    name = sha256(bytes(folder)).hexdigest()[:16]
    return locked_unless(instance.data / "locks" / name, is_cancelled)


def target_branch_of(workflow: OpenWorkflowState) -> TargetBranch | None:
    """Return the branch that a workflow merges into, or None if it merges nothing."""
    begun = workflow.begun
    if not (workflow.target and begun.branch):
        return None
    return TargetBranch(Path(begun.project), workflow.target, begun.branch)
