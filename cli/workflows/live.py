"""A workflow's progress as it happens: a line for each event and, on a terminal, a bar below them."""

import shutil
import sys
from datetime import timedelta

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.tasks.change_rows import describe_kept
from fleetlog.actors.operations.workflows.progress import follow
from fleetlog.cli.output import note, one_line
from fleetlog.cli.workflows.graph import bar
from fleetlog.events import tasks, workflows
from fleetlog.events.changes import LeftoverWorkKept
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import EventLog, read_string
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.rules.workflows.farms import describe_score, why_disqualified

_ERASE = "\r\x1b[K"


def watch(caller: Caller, name: str, since: int, timeout: timedelta) -> OpenWorkflowState:
    """Print a workflow's progress until nothing runs and nothing can start within `timeout`, and return its state."""
    erase = _ERASE if sys.stderr.isatty() and shutil.get_terminal_size().columns > 50 else ""
    try:
        for workflow, record in follow(caller, name, since, timeout):
            total = len(workflow.members)
            done = total - len(workflow.open_tasks)
            line = _describe(caller.log, workflow, record.event) if record else None
            if record and line:
                sys.stderr.write(erase)
                note(f"{record.time.astimezone(caller.zone):%H:%M:%S} {one_line(line, 400)}")
            elif erase:
                print(erase + bar(done, total), end="", file=sys.stderr, flush=True)
    finally:
        sys.stderr.write(erase)
    return workflow


def _describe(log: EventLog, workflow: OpenWorkflowState, event: Event) -> str | None:
    match event:
        case tasks.TaskAdded(task=task, spec=spec) if spec.role and spec.role.about:
            return f"{task} is added: {read_string(log, spec.title)}"
        case tasks.TaskClaimed(task=task, agent=agent):
            member = workflow.members[task]
            action = "starts" if agent == tasks.SCRIPTS else f"goes to {agent}"
            title = member.role.key if member.role.kind == "try" else read_string(log, member.spec.title)
            return f"{task} {action}: {title}"
        case workflows.WorkMerged(task=task, branch=branch, tested=tested):
            return f"{task} {'passes the tests, and is merged' if tested else 'is merged'} into {branch}."
        case LeftoverWorkKept():
            return describe_kept(log, event)
        case workflows.BranchScored(task=task, score=score):
            return f"{task} is scored: {why_disqualified(score) or describe_score(score)}."
        case workflows.WorkRejected(task=task, reason=reason):
            return f"{task} rejects the work: {read_string(log, reason)}"
        case tasks.TaskCompleted(task=task) if not (workflow.members[task].merged or workflow.members[task].score):
            return f"{task} is done."
        case tasks.TaskFailed(task=task, reason=reason):
            return f"{task} failed: {read_string(log, reason)}"
        case tasks.TaskAsked(task=task, question=question):
            return f"{task} waits for `fleetlog task answer {task} TEXT`. It asks: {read_string(log, question)}"
        case tasks.TaskHeard(task=task):
            return f"{task} has heard what it was told."
        case tasks.TaskParked(task=task) if workflow.begun.kind != "farm":
            return f"{task} is parked."
        case tasks.TaskSkipped(task=task) | tasks.TaskDeferred(task=task):
            return f"{task} is put off."
        case tasks.TaskReleased(task=task, outcome=str(outcome)):
            return f"{task} is back on the board ({outcome})."
    return None
