"""Where a new task works: its project and its branch, where it reports, and how far an agent's tasks may reach."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.host.git import current_branch, current_commit, enclosing_repository, printable
from fleetlog.actors.host.worktrees.target_branch import checked_out_branch, uncommitted_files
from fleetlog.actors.instance.projects import project_folder, repository_around
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.drafts import blank_spec
from fleetlog.actors.operations.tasks.history import task_named
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.messages import MessageReceived, PostTarget
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.projects import project_for
from fleetlog.events.rules.chat.targets import target_of
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TEAM_LIST, JobAssigned, TaskSpec
from fleetlog.events.text import first_few


def on_current_branch(fleet: OpenInstance, spec: TaskSpec) -> TaskSpec:
    """Return a spec that starts from the branch that its project is on now, so a later switch does not move it."""
    project = Path(spec.project)
    has_branch = project != fleet.instance.root and current_commit(project)
    return replace(spec, branch=current_branch(project) if has_branch else None)


def spec_within_reach(caller: Caller) -> TaskSpec:
    """Return the spec that a run's new task starts from. Its project is the run's own, wherever it calls from."""
    blank = blank_spec(caller, None)
    trigger = caller.trigger
    if isinstance(trigger, MessageReceived):
        inbox = fold(caller.log, Inbox(trigger.agent))
        turn = next((turn for turn in inbox.running if turn.run == caller.principal.run), None)
        if not trigger.workdir and (name := project_for(caller.settings, trigger, turn.project if turn else None)):
            return replace(blank, project=str(project_folder(caller.instance, caller.settings, name)))
        if folder := trigger.workdir or inbox.folders.get(trigger.conversation):
            place = caller.instance.workdir(trigger.agent, folder)
            if not place.is_relative_to(caller.instance.root / "work"):
                return replace(blank, project=str(repository_around(caller.instance, place) or place))
    elif isinstance(trigger, JobAssigned) and (own := _task_behind(caller, trigger.task)) and not own.issue:
        return replace(blank, project=own.spec.project, branch=own.spec.branch)
    return blank


def asked_from(caller: Caller) -> PostTarget | None:
    """Return the conversation that the calling run answers in, or that its task reports to."""
    trigger = caller.trigger
    if isinstance(trigger, MessageReceived):
        return target_of(trigger)
    own = _task_behind(caller, trigger.task) if isinstance(trigger, JobAssigned) else None
    return own.spec.reports_to if own else None


def _task_behind(caller: Caller, name: str) -> Task | None:
    """Return a run's task or, for a subagent, the task of the run that it works for."""
    board = fold(caller.log, Board())
    task = task_named(caller, board, name)
    if task and task.spec.role and task.spec.role.kind == "help":
        family = board.workflows.family_of(task.spec)
        return _task_behind(caller, family.first.task) if family and family.first.task else None
    return task


def must_be_within_reach(caller: Caller, task: Task) -> None:
    """Refuse a run that would put its own words into a task which works where that run cannot."""
    trigger = caller.trigger
    if not caller.principal.agent or (isinstance(trigger, JobAssigned) and trigger.task == task.id):
        return
    reach = (
        str(caller.instance.root),
        spec_within_reach(caller).project,
        str(_workdir_of(caller, caller.principal.agent)),
    )
    if task.spec.in_place or task.spec.project not in reach:
        caller.must_be_operator("reword or move a task of another project, or one that works in place")


def _workdir_of(fleet: OpenInstance, agent: str) -> Path | None:
    """Return the repository of an agent's `workdir`, or that folder itself, if it has one."""
    agent_settings = fleet.settings.agents.get(agent)
    if not agent_settings or not agent_settings.workdir or agent_settings.node:
        return None
    folder = fleet.instance.workdir(agent, agent_settings.workdir).resolve()
    return repository_around(fleet.instance, folder) or folder


def own_directory_note(caller: Caller, name: str, cwd: Path) -> str | None:
    """Say where an agent will work on a new task that has no project, since `cwd` is in no repository."""
    task = fold(caller.log, Board()).tasks.get(name)
    if not task or task.spec.script or task.spec.list not in (TEAM_LIST, *caller.settings.agents):
        return None
    if task.spec.project != str(caller.instance.root) or enclosing_repository(cwd.resolve()):
        return None
    return (
        "This folder is in no git repository, so the agent works in its own work directory."
        f" `fleetlog task update {name} --project DIR` names another place."
    )


def checkout_warnings(fleet: OpenInstance, name: str) -> list[str]:
    """Say what about its checkout will keep a new task from starting, or what of it the task will not see."""
    if not (task := fold(fleet.log, Board()).tasks.get(name)):
        return []
    spec = task.spec
    agents = [agent for agent in fleet.settings.agents if spec.list in (agent, TEAM_LIST)]
    agents = [agent for agent in agents if not fleet.settings.agents[agent].node]
    if spec.script or spec.in_place or not (agents or spec.list == TEAM_LIST):
        return []
    has_project = spec.project != str(fleet.instance.root)
    folders = [Path(spec.project)] if has_project else [_workdir_of(fleet, agent) for agent in agents]
    repositories = dict.fromkeys(enclosing_repository(each) for each in folders if each)
    return [text for each in repositories if each and (text := _warning(name, spec, each))]


def _warning(name: str, spec: TaskSpec, repository: Path) -> str | None:
    in_place = f"let it work in the checkout with `fleetlog task update {name} --in-place`"
    try:
        branch = spec.branch or checked_out_branch(repository)
    except Refused as refusal:
        return f"{name} cannot start yet. {refusal} Or {in_place}."
    with suppress(Refused):
        if branch == current_branch(repository) and (files := uncommitted_files(repository)):
            return (
                f"{name} starts from the last commit of {branch}, so it will not see your uncommitted work in"
                f" {printable(first_few(files, 3))}. Commit that, or {in_place}."
            )
    return None
