"""What an answer means for a task of a workflow: a merge, a conflict, a score, more tasks, or a fix round."""

from msgspec.structs import replace

from fleetlog.events.event import Event
from fleetlog.events.messages import MessageProgressNoted
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.transitions import TaskTransitionBuilder
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.rules.workflows.plans import add_items
from fleetlog.events.tasks import TEAM_LIST, TaskAdded, TaskSpec, TaskUpdated, WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import BranchScored, PlanItem, WorkDeliveryAttempted, WorkflowEnded, WorkRejected

FIX_ROUNDS = 3
_MAX_LOCKED_CONFLICTS = 20


def is_rejection(role: WorkflowRole, signal: ResolvedControlWord | None) -> bool:
    """Return whether a run's last control word is a check's rejection of the work that it reviewed."""
    return role.kind == "verify" and signal is not None and signal.word == "TASK_FAIL"


def on_delivery(
    board: Board,
    workflow: OpenWorkflowState,
    transition: TaskTransitionBuilder,
    reply: Text | None,
    found: WorkDeliveryAttempted,
) -> list[Event]:
    """Decide what follows from a task's delivered work: a task to resolve a conflict, or its completion."""
    task = transition.task
    if found.conflicts:
        return _conflict(board, workflow, transition, found.conflicts)
    facts: list[Event] = [found.merged] if found.merged else []
    if found.score:
        facts.append(BranchScored(workflow=workflow.id, task=task.id, score=found.score))
    events = [*facts, *_planned(board, workflow, task.id, found.planned), *transition.complete(reply)]
    # This merge also contains the work of each task that the conflict blocked, so those are complete too.
    role = workflow.members[task.id].role
    while role.tree and (held := board.tasks.get(role.about or "")) and not held.claim:
        member = workflow.members[held.id]
        if found.merged:
            events.append(replace(found.merged, task=held.id))
        events += replace(transition, task=held, agent=member.agent or transition.agent).complete(member.handed_in)
        role = member.role
    return [*events, *_shipped(board, workflow, task.id, reply), *_progress_note(workflow, task.id)]


def on_rejection(
    board: Board, workflow: OpenWorkflowState, transition: TaskTransitionBuilder, reason: Text
) -> list[Event]:
    """Add a task to fix what a check rejected, or park the check after too many rounds.

    The check stays on the board and waits for the fix, so whatever waits for the check goes on waiting.
    """
    check = transition.task
    member = workflow.members[check.id]
    events: list[Event] = [WorkRejected(workflow=workflow.id, task=check.id, reason=reason)]
    checked = member.role.about or "the work"
    if member.rejections >= FIX_ROUNDS:
        cause = f"{checked} is still rejected after {FIX_ROUNDS} fix rounds, and `task done {check.id}` accepts it"
        return [*events, *transition.release(), *transition.park(cause, check.claims)]
    built = workflow.members.get(checked)
    author = built.agent if built else workflow.begun.agent
    fix = TaskSpec(
        title=Text.of(f"Fix what {check.id} found in {checked} (round {member.rejections + 1})"),
        list=author if author and author in transition.settings.agents else TEAM_LIST,
        project=check.spec.project,
        notes=reason,
        files=built.spec.files if built else (),
        notify_on="never",
        role=WorkflowRole(workflow=workflow.id, about=check.id),
    )
    return [*events, *_wait_for(board, transition, fix)]


def _conflict(
    board: Board, workflow: OpenWorkflowState, transition: TaskTransitionBuilder, files: tuple[str, ...]
) -> list[Event]:
    task = transition.task
    resolving = TaskSpec(
        title=Text.of(f"Resolve the merge conflict of {task.id}"),
        list=task.spec.list,
        project=task.spec.project,
        notes=Text.of("\n".join(f"- {file}" for file in files)),
        priority="high",  # before other work on these files, which would only add to the conflict
        starred=task.spec.starred,
        files=tuple(dict.fromkeys((*task.spec.files, *files[:_MAX_LOCKED_CONFLICTS]))),
        notify_on="never",
        role=WorkflowRole(workflow=workflow.id, about=task.id, tree=workflow.members[task.id].role.tree or task.id),
    )
    return _wait_for(board, transition, resolving)


def _wait_for(board: Board, transition: TaskTransitionBuilder, spec: TaskSpec) -> list[Event]:
    """Add a task, and release the current one to wait for it."""
    task = transition.task
    name = board.new_id()
    waiting = TaskUpdated(task=task.id, spec=replace(task.spec, after=(*task.spec.after, name)))
    return [TaskAdded(task=name, spec=spec), waiting, *transition.release()]


def _planned(board: Board, workflow: OpenWorkflowState, planner: str, items: tuple[PlanItem, ...]) -> list[Event]:
    """Add the tasks that a planning step produced. Whatever waited for that step now waits for them too."""
    added = add_items(board, workflow.id, workflow.begun.project, items, {})
    names = tuple(event.task for event in added)
    later = [task for task in board.tasks.values() if names and planner in task.waits_for]
    return [*added, *(TaskUpdated(task=t.id, spec=replace(t.spec, after=(*t.spec.after, *names))) for t in later)]


def _shipped(board: Board, workflow: OpenWorkflowState, task: str, reply: Text | None) -> list[Event]:
    """End the plan that a shipping task is about, if it has no other open task."""
    role = workflow.members[task].role
    plan = board.workflows.open.get(role.about or "") if role.kind == "ship" else None
    if not plan or plan.begun.kind != "plan" or set(plan.open_tasks) - {task}:
        return []
    return [WorkflowEnded(workflow=plan.id, outcome="done", result=reply or Text.of(""))]


def _progress_note(workflow: OpenWorkflowState, task: str) -> list[Event]:
    message = workflow.begun.message
    if workflow.begun.kind != "file" or not message or workflow.was_stuck:
        return []
    role = workflow.members[task].role
    label = f"{task} ({role.key})" if role.key and not role.digest else task
    text = Text.of(f"{label} is done.")
    return [MessageProgressNoted(agent=message.agent, workflow=workflow.id, text=text)]
