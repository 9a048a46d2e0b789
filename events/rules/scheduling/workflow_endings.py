"""When a workflow ends, and where its result goes. A plan is ended by its shipping instead."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from fleetlog.events.event import Event
from fleetlog.events.facts import FactWritten
from fleetlog.events.messages import MessageFailed, MessageReplied
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.replies import post_reply
from fleetlog.events.rules.chat.routing import default_address
from fleetlog.events.rules.chat.turns import STOPPED
from fleetlog.events.rules.memory.facts import FactsState
from fleetlog.events.rules.scheduling.heartbeat import eligible_agents
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.rules.workflows import farms
from fleetlog.events.rules.workflows.plans import remove_tasks
from fleetlog.events.runs import Outcome, RunFinished
from fleetlog.events.text import GAP, Text
from fleetlog.events.workflows import End, SubagentDetached, WorkflowEnded, WorkflowStuck


def close(scheduler: SchedulerState, facts: FactsState, name: str, now: datetime) -> list[Event]:
    """End a workflow if none of its tasks can go on, and deliver its result.

    A task that no agent may take is parked first.
    """
    workflow = scheduler.board.workflows.open.get(name)
    if not workflow or workflow.begun.kind == "plan":
        return []
    if (agent := workflow.begun.agent) and agent not in scheduler.settings.agents:
        return _stopped(scheduler, workflow, f"The agent {agent} was removed.")
    left = [scheduler.board.tasks[task] for task in workflow.open_tasks]
    if stranded := next((task for task in left if _is_stranded(scheduler, task)), None):
        return scheduler.transition(stranded, stranded.spec.list, now).park("no agent is left that may take it", 0)
    parked = next((task for task in left if task.parked), None)
    is_over = all(task.parked or task.waits_for for task in left) and (parked or not left)
    if workflow.begun.kind == "farm":
        has_loser = parked or any(m.done and farms.why_disqualified(m.score) for m in workflow.members.values())
        ends_early = has_loser and workflow.begun.farming.fails_fast
        return _judge(scheduler, facts, workflow) if is_over or ends_early else []
    if not workflow.members:
        return _stopped(scheduler, workflow, "Its tasks were removed.")
    if not is_over:
        return []
    if workflow.begun.kind == "subagent":
        return _hand_back(scheduler, workflow, parked, now)
    return _stuck(workflow, parked) if parked else _answer(scheduler, workflow)


def stop(scheduler: SchedulerState, chosen: Callable[[OpenWorkflowState], bool]) -> list[Event]:
    """Stop the chosen workflows, except plans, and remove their tasks.

    A run whose task is removed is cancelled, and that in turn stops its subagents.
    """
    workflows = [w for w in scheduler.board.workflows.open.values() if w.begun.kind != "plan" and chosen(w)]
    return [event for workflow in workflows for event in _stopped(scheduler, workflow, STOPPED)]


def handle_orphans(scheduler: SchedulerState, finished: RunFinished) -> list[Event]:
    """Decide what becomes of a finished run's subagents.

    They stop if the run was stopped, or if they have no conversation to answer in. The others go on.
    """
    events: list[Event] = []
    for workflow in scheduler.board.workflows.open.values():
        if not (parent := workflow.begun.parent) or parent.run != finished.run:
            continue
        if finished.outcome == "stopped" or not workflow.begun.message:
            events += _stopped(scheduler, workflow, STOPPED)
        elif workflow.awaited:
            events.append(SubagentDetached(workflow=workflow.id))
    return events


def _is_stranded(scheduler: SchedulerState, task: Task) -> bool:
    return not (task.parked or task.claim or task.waits_for or task.spec.script or eligible_agents(scheduler, task))


def _ended(
    scheduler: SchedulerState, workflow: OpenWorkflowState, outcome: End, result: Text, winner: str | None = None
) -> list[Event]:
    ended = WorkflowEnded(workflow=workflow.id, outcome=outcome, result=result, winner=winner)
    return [ended, *remove_tasks(scheduler.control, workflow.open_tasks)]


def _stopped(scheduler: SchedulerState, workflow: OpenWorkflowState, reason: str) -> list[Event]:
    text = Text.of(reason)
    return [*_ended(scheduler, workflow, "stopped", text), *_unanswered(workflow, "stopped", text)]


def _unanswered(workflow: OpenWorkflowState, outcome: Outcome, reason: Text) -> list[Event]:
    """Fail the message that began a file's workflow, if it is still open."""
    message = workflow.begun.message
    if workflow.begun.kind != "file" or workflow.was_stuck or not message:
        return []
    failed = MessageFailed(agent=message.agent, reply_to=workflow.seq - 1, outcome=outcome, reason=reason)
    return [failed, *post_reply(message, reason)]


def _stuck(workflow: OpenWorkflowState, parked: Task) -> list[Event]:
    failure = _unanswered(workflow, "crash", parked.trouble or Text.of(f"{parked.id} is parked."))
    return [WorkflowStuck(workflow=workflow.id), *failure] if failure else []


def _answer(scheduler: SchedulerState, workflow: OpenWorkflowState) -> list[Event]:
    """End a file's workflow, and reply with the result of its last step."""
    steps = [member for member in workflow.members.values() if member.role.key and not member.role.digest]
    message = workflow.begun.message
    result = steps[-1].result if steps else None
    if not (result and result.size):
        result = Text.of(f"{workflow.id} is done.")
    events = _ended(scheduler, workflow, "done", result)
    if (merged := workflow.last_merged) and merged.branch != workflow.target:
        result = Text.of(
            f"{workflow.id} is done, but {workflow.target} could not take its work. Take it with"
            f" `git merge {merged.branch}`. `/bgsub join {workflow.id}` shows the result."
        )
    if message and not workflow.was_stuck:
        replied = MessageReplied(
            agent=message.agent,
            conversation=message.conversation,
            text=result,
            reply_to=workflow.seq - 1,
            run=workflow.id,
            private=message.private,
        )
        events.append(replied)
    return [*events, *(post_reply(message, result, markdown=True) if message else ())]


def _hand_back(
    scheduler: SchedulerState, workflow: OpenWorkflowState, parked: Task | None, now: datetime
) -> list[Event]:
    """End a subagent's workflow, and send its result as a message unless the parent run is waiting for it."""
    member, *_ = workflow.members.values()
    message = workflow.begun.message
    result = (parked.trouble if parked else member.result) or Text.of("")
    events = _ended(scheduler, workflow, "failed" if parked else "done", result)
    if not message or (workflow.awaited and now < workflow.awaited):
        return events
    label = f"{workflow.id}, which failed" if parked else workflow.id
    return [*events, replace(message, text=result, quote=message.text, subagent=label)]


def _judge(scheduler: SchedulerState, facts: FactsState, farm: OpenWorkflowState) -> list[Event]:
    """End a farm with its ranking, and record and post the result as its options say."""
    begun = farm.begun
    ranked = farms.ranking(farm)
    winner = farms.winner_of(farm, ranked)
    summary = Text.of(f"Farm {farm.id}: {farms.explanation(farm, ranked)}")
    is_done = winner or (not begun.farming.scores and any(each.branch for each in ranked))
    events = _ended(scheduler, farm, "done" if is_done else "failed", summary, winner.task if winner else None)
    if begun.farming.remembers:
        fact = facts.next_id
        events.append(
            FactWritten(fact=fact, agent=None, category="decision", title=begun.title, content=summary, tags=("farm",))
        )
    if begun.farming.posts:
        events += post_to(default_address(scheduler.settings, None), begun.title, GAP, summary, is_notice=True)
    return events
