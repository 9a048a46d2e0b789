"""Chooses a run's work directory, and reads what planning the run needs from the disk and from git."""

import shlex
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.change_step import ChangeTaskContext
from fleetlog.actors.agent.project_instructions import read_project_instructions
from fleetlog.actors.agent.run_plan import RunPlanner, Workdir
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.workflow_step import WorkflowTaskContext
from fleetlog.actors.host.git import current_commit, git, tip_of
from fleetlog.actors.host.worktrees.target_branch import checked_out_branch
from fleetlog.actors.host.worktrees.worktree import WorktreeImpossible
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.projects import ProjectOptions, is_operators, project_folder, repository_around
from fleetlog.actors.instance.workspaces import repository_of, workspace_of, worktree_in
from fleetlog.events.errors import Refused
from fleetlog.events.rules.changes.review import branch_for, ends_in_a_change
from fleetlog.events.rules.chat.inbox import Job, Turn
from fleetlog.events.rules.chat.projects import project_for
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import ProjectSettings
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text


def prepare_workdir(instance: Instance, planner: RunPlanner, work: Turn | Job) -> Workdir:
    """Find the folder, and create it if it is the agent's default one. A worktree is made later, by the run.

    Raises Refused if a task's repository is in no state to have one.
    """
    agent = planner.inbox.agent
    task = planner.task_of(work)
    chosen = _chosen_folder(instance, planner, work)
    folder = instance.workdir(agent, chosen)
    if not chosen:
        folder.mkdir(parents=True, exist_ok=True)
    workdir = _of_task(instance, planner, task, folder if chosen else None) if task else None
    workdir = workdir or Workdir(path=folder)
    instructions_folder = (
        workdir.project.repository / workdir.project.subfolder
        if workdir.project and task and not task.issue
        else workdir.path
    )
    runner = RUNNERS[planner.backend(work).runner]
    instructions = (
        None if agent == SCRIPTS else read_project_instructions(instructions_folder, runner.project_instructions)
    )
    return replace(
        workdir,
        checkout=workdir.project.repository if workdir.project else repository_around(instance, workdir.path),
        commit=current_commit(workdir.path) if workdir.path.is_dir() else None,
        instructions=Text.of(instructions) if instructions else None,
    )


def _chosen_folder(instance: Instance, planner: RunPlanner, work: Turn | Job) -> str | None:
    """Return the folder that the message, its project, the task or the settings name. None means the default."""
    agent_settings = planner.settings_for(work)
    if isinstance(work, Turn):
        settings = planner.scheduler.settings
        if work.message.workdir or not (project := project_for(settings, work.message, work.project)):
            return work.message.workdir or agent_settings.workdir
        return str(project_folder(instance, settings, project))
    task = planner.scheduler.board.tasks[work.assigned.task]
    root = str(instance.head_root)
    if task.spec.project not in ("", root, *planner.scheduler.control.earlier_roots):
        return task.spec.project
    # The instance's own folder holds every secret, so no agent is sent to work in it.
    return root if task.spec.script else agent_settings.workdir


def _of_task(instance: Instance, planner: RunPlanner, task: Task, folder: Path | None) -> Workdir | None:
    """Return where a task works, unless that is simply its folder."""
    scheduler = planner.scheduler
    board, settings = scheduler.board, scheduler.settings
    if task.issue:
        workspace = workspace_of(instance, settings, task)
        project = ProjectOptions.of(instance, settings, board, workspace.repository) if workspace.repository else None
        if project and (repo := repository_of(settings, task)):
            project = replace(project, settings=ProjectSettings(path=repo.repo, setup=repo.setup))
        return Workdir(path=workspace.folder, workspace=workspace, project=project)
    is_reviewed = ends_in_a_change(board, task) and not planner.settings_for(task).node
    if not is_reviewed and (step := WorkflowTaskContext.of(instance, board, task)):
        project = ProjectOptions.of(instance, settings, board, Path(task.spec.project))
        return Workdir(path=step.workspace.folder, workspace=step.workspace, project=project, step=step)
    repository = repository_around(instance, folder) if folder and folder.is_dir() else None
    if change := board.changes.open.get(task.id):
        repository = Path(change.begun.repository)
        folder = folder if folder and folder.resolve().is_relative_to(repository) else repository
    if not (folder and repository) or (task.spec.role and not is_reviewed):
        return None
    in_place = Workdir(path=folder, takes_checkout=True)
    if not is_reviewed or not _is_tracked(repository, folder.resolve()):
        return in_place
    if not (change or task.spec.role or task.spec.branch or is_operators(instance, settings, repository)):
        note = (
            f"This task works in place, since a run may have made the repository {repository}. Once you trust its"
            f" config, `fleetlog project set {shlex.quote(str(repository))}` gives its tasks worktrees."
        )
        return replace(in_place, notes=(note,))
    return _of_change(
        instance, planner, task, ProjectOptions.of(instance, settings, board, repository, folder.resolve())
    )


def _is_tracked(repository: Path, folder: Path) -> bool:
    """Whether a worktree would have a folder. One that git ignores is a project of its own, outside git."""
    with suppress(Refused):
        return folder == repository or not git(repository, "check-ignore", "--", f"{folder}/")
    return True


def _of_change(instance: Instance, planner: RunPlanner, task: Task, project: ProjectOptions) -> Workdir:
    board = planner.scheduler.board
    change = board.changes.open.get(task.id)
    workspace = worktree_in(instance, str(project.repository), branch_for(board, task))
    step = ChangeTaskContext(
        instance=instance,
        board=board,
        task=task.id,
        agent=planner.inbox.agent,
        project=project,
        workspace=workspace,
        target=_target(planner, task, project.repository),
        earlier=change.handed_in if change else None,
    )
    return Workdir(path=workspace.folder / project.subfolder, workspace=workspace, project=project, change_step=step)


def _target(planner: RunPlanner, task: Task, repository: Path) -> str:
    """Return the branch that a task's change is meant for."""
    board = planner.scheduler.board
    change = board.changes.open.get(task.id)
    workflow = board.workflows.of(task.spec)
    named = (workflow.target if workflow else task.spec.branch) or (change.begun.target if change else None)
    if not repository.is_dir():
        raise WorktreeImpossible(f"Its repository {repository} is gone. Put it back.")
    if not named:
        try:
            return checked_out_branch(repository)
        except Refused as refusal:
            # A rebase or a look at an old commit ends by itself, so only a repository with no commit parks the task.
            kind = Refused if current_commit(repository) else WorktreeImpossible
            raise kind(
                f"{refusal} Or let it work in the checkout: `fleetlog task update {task.id} --in-place`."
            ) from None
    if not tip_of(repository, named):
        raise WorktreeImpossible(
            f"Its branch {named} is no longer in {repository}. Name another with"
            f" `fleetlog task update {task.id} --branch NAME`."
        )
    return named
