"""A job, from the heartbeat's hand-over to what the end of its run means for its task."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from fleetlog.events.changes import ChangeAccepted, ChangeProposed
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.availability import PARKING_TIMES
from fleetlog.events.rules.changes.review import still_due
from fleetlog.events.rules.chat.inbox import Inbox, Job
from fleetlog.events.rules.issues.issue_work import apply_issue_signals
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.scheduling.admission import admit
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.claims import holds, renew
from fleetlog.events.rules.tasks.cooldowns import COOLDOWN_AFTER_SKIP
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import TaskTransitionBuilder
from fleetlog.events.rules.workflows import step_results
from fleetlog.events.runs import RunFinished
from fleetlog.events.settings import AgentSettings
from fleetlog.events.tasks import SCRIPTS, SHIP, JobAssigned, JobDropped
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkDeliveryAttempted

# Why a run got no worktree: something that may pass, or something that lasts until the operator acts.
Setback = Literal["passing", "lasting"]

_NO_SIGNAL = "The run ended with no control word, such as TASK_DONE. If the task needs none, set --no-signal on it."


def settings_of(scheduler: SchedulerState, agent: str, task: Task | None = None) -> AgentSettings | None:
    """Return the settings that a job runs with, or None for an agent that was removed."""
    settings = scheduler.settings
    if agent != SCRIPTS:
        return settings.agents.get(agent)
    script = (task and task.spec.script) or ""
    timeout = settings.heartbeat.script_timeout
    command = (SHIP,) if script == SHIP else settings.scripts.get(script, ())
    # A script is the operator's own program, allowed by name, so it runs as it would from cron.
    return AgentSettings(
        runner="command",
        command=command,
        sandbox="none",
        timeout=timeout,
        silence=timeout,
        jobs=settings.heartbeat.slots,
    )


def turn_down(scheduler: SchedulerState, job: Job, now: datetime) -> list[Event]:
    """Give back a job that may no longer start, or return no events if it may.

    Things can change between a claim and its run.
    """
    assigned = job.assigned
    task = scheduler.board.tasks.get(assigned.task)
    dropped = JobDropped(agent=assigned.agent, job=job.seq)
    if not task or not holds(task, assigned.claim, now):
        return [dropped]
    transition = scheduler.transition(task, assigned.agent, now)
    agent_settings = settings_of(scheduler, assigned.agent, task)
    if job.stopped:
        return [dropped, *transition.defer(now + COOLDOWN_AFTER_SKIP, stalled=False)]
    if (
        not agent_settings
        or not (agent_settings.jobs or task.spec.role)
        or not scheduler.control.may_start
        or bool(task.spec.script) != (assigned.agent == SCRIPTS)
    ):
        return [dropped, *transition.release(fallback_index=task.fallback_index)]
    if task.spec.script:
        gone = Text.of(f"The script {task.spec.script} is no longer in fleet.toml's [scripts].")
        return [] if agent_settings.command else [dropped, *transition.fail(gone)]
    admission = admit(scheduler, task, assigned.agent, now)
    if admission.verdict and admission.fallback_index == assigned.fallback_index:
        return []
    return [dropped, *transition.release(fallback_index=task.fallback_index)]


def count_running(inbox: Inbox) -> int:
    """Count the agent's running jobs, without those of workflows."""
    return sum(bool(job.run) and not job.assigned.in_workflow for job in inbox.jobs.values())


def give_up(
    scheduler: SchedulerState, job: Job, reason: Text, now: datetime, *, is_lasting: bool = False
) -> list[Event]:
    """Drop a job whose run could not even start. That is a failure of its task or, if it will last, parks it."""
    assigned = job.assigned
    task = scheduler.board.tasks.get(assigned.task)
    dropped = JobDropped(agent=assigned.agent, job=job.seq)
    if not task or not holds(task, assigned.claim, now):
        return [dropped]
    transition = scheduler.transition(task, assigned.agent, now)
    return [dropped, *(transition.refuse(reason.content) if is_lasting else transition.fail(reason))]


def renewal_due(scheduler: SchedulerState, job: JobAssigned, now: datetime) -> datetime | None:
    """Return when to renew a job's claim, which is when half its lease is left, or None if the claim has ended."""
    task = scheduler.board.tasks.get(job.task)
    if not task or not task.lease_until or not holds(task, job.claim, now):
        return None
    return task.lease_until - scheduler.settings.heartbeat.lease / 2


def renew_if_due(scheduler: SchedulerState, job: JobAssigned, now: datetime) -> list[Event]:
    """Renew a job's claim, if that is due."""
    due = renewal_due(scheduler, job, now)
    if not due or now < due:
        return []
    return renew(scheduler.board.tasks[job.task], job.claim, now, scheduler.settings.heartbeat.lease)


def settle(
    scheduler: SchedulerState,
    job: JobAssigned,
    finished: RunFinished,
    signals: Sequence[ResolvedControlWord],
    now: datetime,
    *,
    progressed: bool = False,
    delivered: WorkDeliveryAttempted | None = None,
    setback: Setback | None = None,
) -> list[Event]:
    """Decide what the end of a job's run means for its task. Nothing follows if the claim has ended meanwhile."""
    task = scheduler.board.tasks.get(job.task)
    if not task or not holds(task, job.claim, now):
        return []
    transition = scheduler.transition(task, job.agent, now, finished.usage)
    outcome = finished.outcome
    if setback and finished.error:
        return transition.refuse(finished.error.content) if setback == "lasting" else transition.fail(finished.error)
    if outcome == "ok":
        if not delivered and must_go_on(task, signals):
            return transition.release()
        if delivered and delivered.problem:
            return transition.fail(delivered.problem, is_nearly_done=True)
        if task.issue:
            return apply_issue_signals(transition, signals, progressed=progressed)
        signal = signals[-1] if signals else None
        summary = signal.summary if signal else finished.reply
        workflow = scheduler.board.workflows.of(task.spec)
        if workflow and delivered:
            return step_results.on_delivery(scheduler.board, workflow, transition, summary, delivered)
        if workflow and finished.reply and step_results.is_rejection(workflow.members[task.id].role, signal):
            return step_results.on_rejection(scheduler.board, workflow, transition, finished.reply)
        return _apply_signal(transition, signal, summary)
    if outcome == "stopped":
        return transition.defer(now + COOLDOWN_AFTER_SKIP, stalled=False)
    if outcome == "interrupted":
        return transition.release(finished, stalled=not finished.drained)
    if outcome in PARKING_TIMES or outcome == "suspended":
        # The account is parked or over its cap by now, so the next tick takes a fallback or waits.
        return transition.release(finished)
    agent_settings = scheduler.settings.agents.get(job.agent)
    if outcome != "capped" and agent_settings and job.fallback_index + 1 < len(agent_settings.chain):
        return transition.release(finished, fallback_index=job.fallback_index + 1)
    return transition.fail(finished.error or Text.of(outcome))


def due_of_worktree(scheduler: SchedulerState, job: JobAssigned, events: Sequence[Event], now: datetime) -> list[Event]:
    """Return what a run's end means for its change. If its claim ran out, the task goes on, so nothing is proposed."""
    task = scheduler.board.tasks.get(job.task)
    change = scheduler.board.changes.open.get(job.task)
    has_lapsed = task and not holds(task, job.claim, now) and (task.claim or job.agent in task.lapsed)
    is_merged = any(isinstance(event, ChangeAccepted) for event in events)
    if has_lapsed and change and change.stage == "working" and not is_merged:
        events = [event for event in events if not isinstance(event, ChangeProposed)]
    return still_due(scheduler.board, events)


def must_go_on(task: Task, signals: Sequence[ResolvedControlWord]) -> bool:
    """Whether a run that ended well leaves its task open: it has not heard all that was said, or awaits an answer."""
    is_finished = any(signal.word in ("TASK_DONE", "LINEAR_SHIP") for signal in signals)
    return bool(task.unheard or (task.question and not is_finished))


def says_done(signals: Sequence[ResolvedControlWord], *, expects_signal: bool) -> bool:
    """Return whether a run's control words report its task as done. With none, it is done unless one is expected."""
    return signals[-1].word == "TASK_DONE" if signals else not expects_signal


def _apply_signal(
    transition: TaskTransitionBuilder, signal: ResolvedControlWord | None, summary: Text | None
) -> list[Event]:
    """Complete, skip, defer or fail a task, as its run's last control word says."""
    match signal:
        case None if transition.task.spec.expects_signal and not transition.task.spec.script:
            return transition.fail(Text.of(_NO_SIGNAL))
        case None | ResolvedControlWord(word="TASK_DONE"):
            return transition.complete(summary)
        case ResolvedControlWord(word="TASK_SKIP"):
            return transition.skip()
        case ResolvedControlWord(word="TASK_DEFER_UNTIL", until=datetime() as until) if until > transition.now:
            return transition.defer(until, stalled=True)
        case ResolvedControlWord(word="TASK_DEFER_UNTIL", until=datetime()):
            return transition.fail(Text.of("TASK_DEFER_UNTIL named no time in the future."))
        case _:
            return transition.fail(signal.reason)
