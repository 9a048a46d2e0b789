"""Background subagents: a run hands work to another run of its own agent, and goes on."""

import time
from datetime import timedelta

from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.runs.receipts import receipt, usage_of
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec
from fleetlog.actors.operations.watch import EventLogWatcher
from fleetlog.actors.operations.workflows.progress import WorkflowRow, workflow_named, workflow_row
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.messages import MAIN, MessageReceived
from fleetlog.events.rules.scheduling import workflow_endings
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.tasks import TaskAdded, WorkflowRole
from fleetlog.events.workflows import ParentRun, SubagentAwaited, WorkflowBegun


def delegate(caller: Caller, prompt: str) -> str:
    """Start a subagent for the calling run, and return the id of its workflow."""
    if not (caller.principal.agent and caller.principal.run):
        raise Refused("Only a run can have a subagent. Add a task instead.")
    run = receipt(caller, caller.principal.run)
    agent = caller.principal.agent
    limits = caller.settings.subagents
    served = trigger if isinstance(trigger := run.trigger.event, MessageReceived) else None
    if run.started.mode == "plan" or (served and served.private):
        raise Refused("In plan mode, and in a private conversation, there are no subagents. Do the work yourself.")
    draft = TaskDraft(title=prompt, agent=agent, expects_signal=False, notify_on="never")
    spec = replace(apply_draft(caller, blank_spec(caller, None), draft, None), project=run.started.workdir)
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)

    def rule() -> list[Event]:
        board = scheduler.board
        task = board.tasks.get(run.started.task or "")
        parent_workflow = board.workflows.of(task.spec) if task else None
        grandparent = parent_workflow.begun.parent if parent_workflow else None
        parent = ParentRun(
            run=run.started.run,
            task=run.started.task,
            family=grandparent.family if grandparent else run.started.run,
            depth=grandparent.depth + 1 if grandparent else 1,
            spent=usage_of(run),
        )
        if parent.depth > limits.depth:
            raise Refused(f"Subagents go {limits.depth} deep (subagents.depth). Do this work yourself.")
        family = board.workflows.families.get(parent.family)
        if (family.size if family else 0) >= limits.most:
            raise Refused(
                f"A run can have {limits.most} subagents, theirs included (subagents.most). Do this work yourself."
            )
        result = MessageReceived(
            agent=agent,
            text=spec.title,
            conversation=served.conversation if served else MAIN,
            origin=served.origin if served else None,
            workdir=served.workdir if served else None,
            hops=spec.hops,
            work_origin=spec.work_origin,
        )
        name = board.workflows.next_id
        is_in_workflow = task is not None and task.spec.role is not None
        begun = WorkflowBegun(
            workflow=name,
            kind="subagent",
            title=spec.title,
            project=spec.project,
            message=None if is_in_workflow else result,
            agent=agent,
            parent=parent,
            mode=run.started.mode,
        )
        # The parent passed the gate, and may wait for this, so it stands in the parent's tier.
        tier = {"priority": task.spec.priority, "starred": task.spec.starred} if task else {"priority": "high"}
        return [
            begun,
            TaskAdded(task=board.new_id(), spec=replace(spec, role=WorkflowRole(workflow=name, kind="help"), **tier)),
        ]

    first = folds.decide(rule, caller.by, run.start.seq)[0].event
    assert isinstance(first, WorkflowBegun)
    return first.workflow


def join(caller: Caller, typed: str, timeout: timedelta) -> WorkflowRow:
    """Wait for a workflow to end, up to `timeout`, and return it as it is then."""
    begun = workflow_named(caller, typed).begun
    folds = StateTracker(caller.log)
    board = folds.add(Board())
    name = begun.workflow
    until = caller.now() + timeout
    if timeout and begun.parent and begun.parent.run == caller.principal.run:
        folds.decide(
            lambda: [SubagentAwaited(workflow=name, until=until)] if name in board.workflows.open else [],
            caller.by,
            caller.cause,
        )
    # A little longer than the log says, so that a result which is not sent as a message is sure to be seen here.
    deadline = time.monotonic() + timeout.total_seconds() + (1 if timeout else 0)
    with EventLogWatcher(caller) as watch:
        while name in board.workflows.open and time.monotonic() < deadline:
            watch.signals()
            folds.catch_up()
    return workflow_row(caller, workflow_named(caller, name), with_tasks=False)


def stop_workflow(caller: Caller, typed: str) -> bool:
    """Stop a workflow. Returns False if it had ended already."""
    caller.must_be_operator("stop a workflow")
    workflow = workflow_named(caller, typed)
    if workflow.begun.kind == "plan" and not workflow.ended:
        raise Refused(
            f"{workflow.id} is a plan. `fleetlog run --hold` stops serving it, and `fleetlog stop` ends runs."
        )
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    return bool(folds.decide(lambda: workflow_endings.stop(scheduler, lambda each: each.id == workflow.id), caller.by))
