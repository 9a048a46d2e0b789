"""A message that calls a workflow's file. Its tasks commit with it, and the workflow's end is its reply."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fleetlog.actors.host.git import enclosing_repository
from fleetlog.actors.instance.assets.workflows import StepDefinition, WorkflowFile
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.assets import assets_of
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec
from fleetlog.actors.operations.workflows.cycle import must_be_ready_to_ship, ship_task_spec
from fleetlog.actors.operations.workflows.one_off_questions import WORDING
from fleetlog.actors.operations.workflows.projects import branch_stem, project_around, snapshot_of, target_of
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.messages import MessageProgressNoted, MessageReceived
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.replies import post_reply
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.workflows.plans import topological_order
from fleetlog.events.runners import traits_of
from fleetlog.events.tasks import TEAM_LIST, TaskAdded, TaskSpec, WorkflowRole
from fleetlog.events.text import Text, excerpt
from fleetlog.events.workflows import WorkflowBegun


def invoke_workflow(
    caller: Caller, message: MessageReceived, command: str, argument: str, key: str | None
) -> list[Record] | None:
    """Append a message with the workflow that it calls, or return None if no workflow has that name."""
    inbox = fold(caller.log, Inbox(message.agent))
    agent_settings = caller.settings.agents[message.agent]
    chosen_folder = message.workdir or inbox.folders.get(message.conversation) or agent_settings.workdir
    folder = caller.instance.workdir(message.agent, chosen_folder)
    if not (found := assets_of(caller, message.agent, folder).workflow(command)):
        return None
    if message.attachments:
        raise Refused(f"/{found.name} takes no files. Put them in the project, and name them.")
    mode = inbox.modes.get(message.conversation) or ("plan" if agent_settings.permissions == "plan" else None)
    steps = _steps(found, argument, is_read_only=mode == "plan")
    merges = any(step.does != "read" for step in steps)
    if merges and not chosen_folder:
        raise Refused(
            f"/{found.name} works on a repository. Run `fleetlog` in one, or set agents.{message.agent}.workdir."
        )
    # An agent's own folder may lie in a repository that keeps the instance, and is no part of that.
    project = project_around(folder) if merges or (chosen_folder and enclosing_repository(folder)) else None
    target = target_of(project) if project and merges else None
    base = snapshot_of(caller, project) if project and not merges else None
    task_project = project or str(folder if chosen_folder else caller.instance.root)
    model = message.model or inbox.models.get(message.conversation)
    specs = {step.name: _spec(caller, found, step, argument, message.agent, model, task_project) for step in steps}
    if mode == "plan":
        _must_support_plan_mode(caller, specs.values())
    folds = StateTracker(caller.log)
    board = folds.add(Board())

    def rule() -> list[Event]:
        name = board.workflows.next_id
        builds = any(step.does in ("plan", "build") for step in steps)
        ships = any(step.does == "ship" for step in steps) and not builds
        cycle = must_be_ready_to_ship(board, task_project) if ships else None
        order = topological_order({step.name: step.after for step in steps})
        ids = {step: board.new_id(number) for number, step in enumerate(order, 1)}
        asked = replace(message, workflow=name)
        branch = branch_stem(name) if project else None
        begun = WorkflowBegun(
            workflow=name,
            kind="file",
            title=message.text,
            project=task_project,
            branch=branch,
            target=target,
            base=base,
            message=asked,
            agent=message.agent,
            mode=mode,
        )
        added = (
            TaskAdded(task=ids[step], spec=_with_ids(specs[step], name, cycle.id if cycle else name, ids))
            for step in order
        )
        notice = Text.of(f"{name} has begun: {', '.join(order)}. `fleetlog plan {name}` shows how far it is.")
        return [
            asked,
            begun,
            *added,
            MessageProgressNoted(agent=message.agent, workflow=name, text=notice),
            *post_reply(asked, notice),
        ]

    return folds.decide(rule, caller.by, key=key)


def _steps(found: WorkflowFile, argument: str, *, is_read_only: bool) -> Sequence[StepDefinition]:
    definition = found.read()
    if definition.argument and not argument:
        raise Refused(f"Say {definition.argument}, after /{found.name}.")
    if is_read_only and any(step.does != "read" for step in definition.steps):
        raise Refused(f"/{found.name} changes the project, and this conversation is in plan mode. Write /plan off.")
    return definition.steps


def _must_support_plan_mode(fleet: OpenInstance, specs: Iterable[TaskSpec]) -> None:
    for spec in specs:
        agent_settings = fleet.settings.agents.get(spec.list)
        if agent_settings and "plan" not in traits_of(agent_settings.runner).modes:
            raise Refused(
                f"{spec.list} is a {agent_settings.runner} agent, which cannot be held to plan mode. Write /plan off."
            )


def _spec(
    caller: Caller,
    found: WorkflowFile,
    step: StepDefinition,
    argument: str,
    agent: str,
    model: str | None,
    project: str,
) -> TaskSpec:
    role = WorkflowRole(workflow="", kind=step.does, key=step.name)
    if step.does == "ship":
        return replace(ship_task_spec(role, project), after=step.after)
    others = [name for name, agent_settings in caller.settings.agents.items() if name != agent and agent_settings.jobs]
    if step.does == "verify" and not step.agent and others:
        role = replace(role, avoid=agent)
    is_shared = role.avoid or (step.agent or "").lower() == "any"
    format_wanted = f"\n\n{WORDING['plan_format']}" if step.does == "plan" else ""
    subject = f": {excerpt(caller.log.masker.mask(argument), 80)}" if argument else ""
    if is_shared:
        list_name = TEAM_LIST if others else caller.known_agent(agent)
    else:
        list_name = caller.known_agent(step.agent or agent)
    draft = TaskDraft(
        title=f"{found.name}, {step.name}{subject}",
        notes=step.prompt.strip().replace("$ARGUMENTS", argument) + format_wanted,
        list=list_name,
        files=step.files,
        model=step.model or (None if is_shared or step.agent else model),
        expects_signal=step.does in ("build", "verify"),
        notify_on="never",
    )
    blank = replace(blank_spec(caller, None), project=project)
    return replace(apply_draft(caller, blank, draft, None), after=step.after, role=role)


def _with_ids(spec: TaskSpec, workflow: str, cycle: str, ids: dict[str, str]) -> TaskSpec:
    assert spec.role
    role = replace(spec.role, workflow=workflow, about=cycle if spec.role.kind == "ship" else None)
    return replace(spec, after=tuple(ids[name] for name in spec.after), role=role)
