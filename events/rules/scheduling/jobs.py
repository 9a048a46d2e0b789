"""A job, from the heartbeat's hand-over to what the end of its run means for its task."""

from collections.abc import Sequence
from datetime import datetime

from fleetlog.events.event import Event
from fleetlog.events.rules.budget.availability import PARKING
from fleetlog.events.rules.chat.inbox import Inbox, Job
from fleetlog.events.rules.issues.issue_work import told
from fleetlog.events.rules.parsing.control_words import TaskSignal
from fleetlog.events.rules.scheduling.admission import admit
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.claims import holds, renew
from fleetlog.events.rules.tasks.transitions import REST, TaskTransition
from fleetlog.events.rules.workflows import step_results
from fleetlog.events.runs import RunFinished
from fleetlog.events.settings import AgentSettings
from fleetlog.events.tasks import SCRIPTS, SHIP, JobAssigned, JobDropped
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkDelivered

_NO_SIGNAL = "The run ended with no control word, such as TASK_DONE. If the task needs none, set --no-signal on it."


def settings_of(scheduler: SchedulerState, agent: str, task: Task | None = None) -> AgentSettings | None:
    """None for an agent that was removed."""
    settings = scheduler.settings
    if agent != SCRIPTS:
        return settings.agents.get(agent)
    script, limit = (task and task.spec.script) or "", settings.heartbeat.script_timeout
    command = (SHIP,) if script == SHIP else settings.scripts.get(script, ())
    # A script is the operator's own program, allowed by name, so it runs as it would from cron.
    return AgentSettings(
        runner="command", command=command, sandbox="none", timeout=limit, silence=limit, jobs=settings.heartbeat.slots
    )


def turn_down(scheduler: SchedulerState, job: Job, now: datetime) -> list[Event]:
    """Give back a job that may no longer start. Things can change between a claim and its run."""
    assigned, task = job.assigned, scheduler.board.tasks.get(job.assigned.task)
    dropped = JobDropped(agent=assigned.agent, job=job.seq)
    if not task or not holds(task, assigned.claim, now):
        return [dropped]
    ending, own = scheduler.ending(task, assigned.agent, now), settings_of(scheduler, assigned.agent, task)
    if job.stopped:
        return [dropped, *ending.defer(now + REST, stalled=False)]
    if (
        not own
        or not (own.jobs or task.spec.role)
        or not scheduler.control.may_start
        or bool(task.spec.script) != (assigned.agent == SCRIPTS)
    ):
        return [dropped, *ending.release(fallback_index=task.fallback_index)]
    if task.spec.script:
        gone = Text.of(f"The script {task.spec.script} is no longer in fleet.toml's [scripts].")
        return [] if own.command else [dropped, *ending.fail(gone)]
    admission = admit(scheduler, task, assigned.agent, now)
    if admission.verdict and admission.fallback_index == assigned.fallback_index:
        return []
    return [dropped, *ending.release(fallback_index=task.fallback_index)]


def running(inbox: Inbox) -> int:
    return sum(bool(job.run) and not job.assigned.in_workflow for job in inbox.jobs.values())


def give_up(scheduler: SchedulerState, job: Job, reason: Text, now: datetime) -> list[Event]:
    """The job's run could not even start, which is a failure of its task."""
    assigned, task = job.assigned, scheduler.board.tasks.get(job.assigned.task)
    failed = (
        scheduler.ending(task, assigned.agent, now).fail(reason) if task and holds(task, assigned.claim, now) else []
    )
    return [JobDropped(agent=assigned.agent, job=job.seq), *failed]


def renewal_due(scheduler: SchedulerState, job: JobAssigned, now: datetime) -> datetime | None:
    """When half the lease is left. None once the claim has ended."""
    task = scheduler.board.tasks.get(job.task)
    if not task or not task.lease_until or not holds(task, job.claim, now):
        return None
    return task.lease_until - scheduler.settings.heartbeat.lease / 2


def keep_claim(scheduler: SchedulerState, job: JobAssigned, now: datetime) -> list[Event]:
    if not (due := renewal_due(scheduler, job, now)) or now < due:
        return []
    return renew(scheduler.board.tasks[job.task], job.claim, now, scheduler.settings.heartbeat.lease)


def settle(
    scheduler: SchedulerState,
    job: JobAssigned,
    finished: RunFinished,
    words: Sequence[TaskSignal],
    now: datetime,
    *,
    progressed: bool = False,
    delivered: WorkDelivered | None = None,
) -> list[Event]:
    task = scheduler.board.tasks.get(job.task)
    if not task or not holds(task, job.claim, now):
        return []
    ending, outcome = scheduler.ending(task, job.agent, now, finished.usage), finished.outcome
    if outcome == "ok":
        if task.issue:
            return told(ending, words, progressed=progressed)
        said, workflow = words[-1] if words else None, scheduler.board.workflows.of(task.spec)
        if workflow and delivered:
            return step_results.delivered(scheduler.board, workflow, ending, finished.reply, delivered)
        if workflow and finished.reply and step_results.is_rejection(workflow.members[task.id].role, said):
            return step_results.rejected(scheduler.board, workflow, ending, finished.reply)
        return _as_said(ending, said, finished.reply)
    if outcome == "stopped":
        return ending.defer(now + REST, stalled=False)
    if outcome == "interrupted":
        return ending.release(finished, stalled=not finished.drained)
    if outcome in PARKING:
        # The backend is parked in the same append, so the next tick takes a fallback or waits.
        return ending.release(finished)
    own = scheduler.settings.agents.get(job.agent)
    if outcome != "capped" and own and job.fallback_index + 1 < len(own.chain):
        return ending.release(finished, fallback_index=job.fallback_index + 1)
    return ending.fail(finished.error or Text.of(outcome))


def says_done(words: Sequence[TaskSignal], *, expects_signal: bool) -> bool:
    return words[-1].word == "TASK_DONE" if words else not expects_signal


def _as_said(ending: TaskTransition, said: TaskSignal | None, reply: Text | None) -> list[Event]:
    match said:
        case None if ending.task.spec.expects_signal and not ending.task.spec.script:
            return ending.fail(Text.of(_NO_SIGNAL))
        case None | TaskSignal(word="TASK_DONE"):
            return ending.complete(reply)
        case TaskSignal(word="TASK_SKIP"):
            return ending.skip()
        case TaskSignal(word="TASK_DEFER_UNTIL", until=datetime() as until) if until > ending.now:
            return ending.defer(until, stalled=True)
        case TaskSignal(word="TASK_DEFER_UNTIL"):
            return ending.fail(Text.of("TASK_DEFER_UNTIL named no time in the future."))
        case _:
            return ending.fail(said.reason)
