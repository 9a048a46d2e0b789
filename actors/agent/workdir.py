"""Chooses a run's work directory, and reads what planning the run needs from the disk and from git."""

from pathlib import Path

from fleetlog.actors.agent.run_plan import RunPlanner, Workdir
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.workflow_step import WorkflowTaskContext
from fleetlog.actors.host.git import current_commit
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.project_instructions import read_project_instructions
from fleetlog.actors.instance.workspaces import workspace_of
from fleetlog.events.rules.chat.inbox import Job, Turn
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text


def prepare_workdir(instance: Instance, planner: RunPlanner, work: Turn | Job) -> Workdir:
    """Find the folder, and create it if it is the agent's default one. A worktree is made later, by the run."""
    agent = planner.inbox.agent
    scheduler = planner.scheduler
    task = planner.task_of(work)
    step = WorkflowTaskContext.of(instance, scheduler.board, task) if task else None
    workspace = step.workspace if step else None
    if task and task.issue and not step:
        workspace = workspace_of(instance, scheduler.settings, task)
    chosen = str(workspace.folder) if workspace else _chosen_folder(instance, planner, work)
    path = instance.workdir(agent, chosen)
    if not chosen:
        path.mkdir(parents=True, exist_ok=True)
    project = Path(step.spec.project) if step else path
    runner = RUNNERS[planner.backend(work).runner]
    instructions = None if agent == SCRIPTS else read_project_instructions(project, runner.project_instructions)
    return Workdir(
        path=path,
        commit=current_commit(path) if path.is_dir() else None,
        instructions=Text.of(instructions) if instructions else None,
        workspace=workspace,
        step=step,
    )


def _chosen_folder(instance: Instance, planner: RunPlanner, work: Turn | Job) -> str | None:
    """Return the folder that the message, the task or the settings name. None means the agent's default."""
    agent_settings = planner.settings_for(work)
    if isinstance(work, Turn):
        return work.message.workdir or agent_settings.workdir
    spec = planner.scheduler.board.tasks[work.assigned.task].spec
    root = str(instance.head_root)
    is_instance = spec.project in (root, *planner.scheduler.control.earlier_roots)
    if spec.script:
        return root if is_instance else spec.project
    if spec.role and not is_instance:
        return spec.project
    # The instance's own folder holds every secret, so no agent is sent to work in it.
    return agent_settings.workdir or (None if is_instance else spec.project)
