"""Where each issue, and each task of a workflow, is worked on."""

from pathlib import Path

from fleetlog.actors.host.git import enclosing_repository
from fleetlog.actors.host.worktrees.target_branch import TargetBranch
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.identity import web_url
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.settings import RepositorySettings, Settings


def repository_of(settings: Settings, task: Task) -> RepositorySettings | None:
    """Return the repository that lists the issue's team, or else the first that lists none."""
    team = task.issue.details.team.lower() if task.issue else ""
    repos = settings.github.repos.values()
    listing = (repo for repo in repos if team in map(str.lower, repo.teams))
    return next(listing, None) or next((repo for repo in repos if not repo.teams), None)


def workspace_of(instance: Instance, settings: Settings, task: Task) -> Worktree:
    """Return the worktree of an issue: of its GitHub repository, or else of its agent's own."""
    name = task.id.replace(":", "-")
    folder = instance.root / "work/_issues" / name
    branch = f"fleetlog/{name.lower()}"
    if repo := repository_of(settings, task):
        clone = instance.root / "work/_repos" / f"{repo.repo}.git"
        url = f"{web_url(settings)}/{repo.repo}.git"
        return Worktree(folder, branch, clone, url, f"origin/{repo.base or 'HEAD'}")
    agent_settings = settings.agents.get(task.spec.list)
    workdir = agent_settings.workdir if agent_settings else None
    local = enclosing_repository(instance.workdir(task.spec.list, workdir)) if workdir else None
    return Worktree(folder, branch, local)


def worktree_in(instance: Instance, project: str, branch: str, base: str = "HEAD") -> Worktree:
    """Return the worktree for a branch of a local project."""
    return Worktree(instance.root / "work/_tasks" / branch.rpartition("/")[2], branch, Path(project), base=base)


def target_branch_of(workflow: OpenWorkflowState) -> TargetBranch | None:
    """Return the branch that a workflow merges into, or None if it merges nothing."""
    begun = workflow.begun
    if not (workflow.target and begun.branch):
        return None
    return TargetBranch(Path(begun.project), workflow.target, begun.branch)
