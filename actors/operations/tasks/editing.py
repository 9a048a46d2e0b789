"""Changing the task board."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import UNSET, Struct
from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec, with_title_as_reminder
from fleetlog.actors.operations.tasks.placing import (
    asked_from,
    must_be_within_reach,
    on_current_branch,
    spec_within_reach,
)
from fleetlog.actors.operations.tasks.run_limits import count_series, must_not_gain_by
from fleetlog.actors.operations.validation import checked_label
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.messages import PostTarget
from fleetlog.events.rules.fleet.control import clear_alerts
from fleetlog.events.rules.parsing.control_words import without_control_words
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks import claims, editing
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import TaskTransitionBuilder, parked_subject
from fleetlog.events.tasks import (
    SCRIPTS,
    TEAM_LIST,
    JobAssigned,
    TaskAdded,
    TaskClaimed,
    TaskListCreated,
    TaskReopened,
    TaskSpec,
    TaskUpdated,
)
from fleetlog.events.text import Text


class ClaimRef(Struct, frozen=True):
    """A task, and what the caller presents as its right to it. The operator needs neither a claim nor a name."""

    task: str
    claim: str | None = None
    agent: str | None = None


def _decide(caller: Caller, rule: Callable[[SchedulerState], Sequence[Event]], key: str | None = None) -> list[Record]:
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    return folds.decide(lambda: rule(scheduler), caller.by, caller.cause, key)


def add_task(
    caller: Caller,
    draft: TaskDraft,
    cwd: Path | None = None,
    key: str | None = None,
    reports_to: PostTarget | None = None,
) -> str:
    """Add a task and return its id. One that a run adds reports where that run was asked."""
    start = spec_within_reach(caller) if caller.principal.agent else blank_spec(caller, cwd)
    spec = apply_draft(caller, replace(start, reports_to=reports_to or asked_from(caller)), draft, cwd)
    if not (caller.principal.agent or spec.script) and draft.branch is UNSET:
        spec = on_current_branch(caller, spec)
    if draft.notify_on is UNSET and not spec.repeat:
        spec = replace(spec, notify_on="always")
    return add_spec(caller, spec, key)


def add_spec(caller: Caller, spec: TaskSpec, key: str | None) -> str:
    def rule(scheduler: SchedulerState) -> list[Event]:
        added = editing.add(scheduler.board, spec, caller.now(), caller.zone)
        return [*added, *count_series(caller, scheduler, None, spec)]

    record = _decide(caller, rule, key)[0]
    assert isinstance(record.event, TaskAdded)
    return record.event.task


def update_task(caller: Caller, name: str, draft: TaskDraft, cwd: Path | None = None) -> None:
    def rule(scheduler: SchedulerState) -> list[Event]:
        task = scheduler.board.non_issue_task(name)
        if task.spec.script:
            caller.must_be_operator("change a scheduled script")
        spec = apply_draft(caller, task.spec, draft, cwd)
        if spec.reminder:
            if task.spec.list != caller.principal.agent:
                caller.must_be_operator("change another agent's reminder")
            if not (spec.due or spec.repeat) or spec.script or spec.notes:
                raise Refused(f"{task.id} is a reminder, which needs a time and has no notes or script. Add a task.")
            spec = spec if draft.title is UNSET else with_title_as_reminder(spec)
        if spec.project != task.spec.project and draft.branch is UNSET:
            spec = on_current_branch(caller, spec)
        if (spec.title, spec.notes, spec.list) != (task.spec.title, task.spec.notes, task.spec.list):
            must_be_within_reach(caller, task)
        restarted = draft.due == task.spec.due != task.due
        must_not_gain_by(caller, task, spec, restarted=restarted)
        if spec.role and (spec.repeat or (spec.project, spec.script) != (task.spec.project, task.spec.script)):
            raise Refused(
                f"{task.id} is a part of {spec.role.workflow}, so it cannot repeat or move. Add another task."
            )
        is_taken = spec.list != task.spec.list and task.spec.list not in (caller.principal.agent, TEAM_LIST)
        if is_taken or spec.starred != task.spec.starred:
            caller.must_be_operator("move another agent's task, or take a star away")
        updated = editing.update(scheduler.board, task, spec, caller.now(), caller.zone, restarted=restarted)
        return [*updated, *count_series(caller, scheduler, task.spec, spec)]

    _decide(caller, rule)


def remove_tasks(caller: Caller, names: Sequence[str]) -> None:
    caller.must_be_operator("remove a task")

    def rule(scheduler: SchedulerState) -> list[Event]:
        known = list(dict.fromkeys(map(scheduler.board.task_id, names)))
        for name in set(known) & scheduler.board.tasks.keys():
            scheduler.board.non_issue_task(name)
            if (change := scheduler.board.changes.open.get(name)) and change.stage == "working":
                caller.must_be_owner(f"remove {name}, since that discards its change")
        return [*editing.remove(scheduler.board, known), *clear_alerts(scheduler.control, *map(parked_subject, known))]

    _decide(caller, rule)


def create_list(caller: Caller, typed: str) -> str:
    name = checked_label(caller, "list", typed)
    _decide(caller, lambda scheduler: [] if name in scheduler.board.lists else [TaskListCreated(name=name)])
    return name


def claim_task(caller: Caller, name: str, agent: str, lease: timedelta | None = None) -> TaskClaimed:
    """Claim a task for an agent, or for an outside worker of any name."""
    agent = _worker_named(caller, agent)
    if caller.principal.agent not in (None, agent):
        caller.must_be_operator("claim a task for another agent")

    def rule(scheduler: SchedulerState) -> list[Event]:
        task = scheduler.board.non_issue_task(name)
        claimed = claims.claim(scheduler.board, task.id, agent, caller.now(), _lease(caller, lease))
        return [replace(claimed, run=caller.principal.run)]

    [record] = _decide(caller, rule)
    assert isinstance(record.event, TaskClaimed)
    return record.event


def renew_claim(caller: Caller, ref: ClaimRef, lease: timedelta | None = None) -> None:
    def rule(transition: TaskTransitionBuilder) -> list[Event]:
        if not (claim := ref.claim or _own_claim(caller, transition.task)):
            raise Refused("Only the holder can renew. Pass the id that `task claim` printed, as --claim.")
        return claims.renew(transition.task, claim, transition.now, _lease(caller, lease))

    _apply_transition(caller, ref, rule)


def complete_task(caller: Caller, ref: ClaimRef, summary: str | None = None) -> None:
    def rule(transition: TaskTransitionBuilder) -> list[Event]:
        task = transition.task
        if caller.principal.agent and task.spec.role and task.claim and task.claim.served:
            raise Refused(f"{task.id} is done once its work is taken in. End your reply with TASK_DONE {task.id}.")
        shown = summary and without_control_words(summary)
        return transition.complete(Text.of(shown) if shown else None)

    _apply_transition(caller, ref, rule)


def fail_task(caller: Caller, ref: ClaimRef, reason: str | None = None) -> None:
    _apply_transition(
        caller, ref, lambda transition: transition.fail(Text.of(reason or f"Marked as failed by {caller.by}."))
    )


def skip_task(caller: Caller, ref: ClaimRef) -> None:
    _apply_transition(caller, ref, lambda transition: transition.skip(stalled=caller.principal.agent is not None))


def defer_task(caller: Caller, ref: ClaimRef, until: datetime, reason: str | None = None) -> None:
    if until <= caller.now():
        raise Refused("That time has passed. Defer the task to a time in the future.")
    stalled = caller.principal.agent is not None
    reason_text = Text.of(reason) if reason else None
    _apply_transition(caller, ref, lambda transition: transition.defer(until, stalled=stalled, reason=reason_text))


def release_task(caller: Caller, ref: ClaimRef) -> None:
    """End the claim. A task that has none becomes ready again, and the operator's own if a run made it."""

    def rule(transition: TaskTransitionBuilder) -> list[Event]:
        task = transition.task
        if task.claim:
            # A run that hands its own task back is served it again at once, so the breaker must count that.
            return transition.release(stalled=caller.principal.agent is not None and task.claim.served)
        return _made_ready(caller, transition)

    _apply_transition(caller, ref, rule, issues_too=True)


def reopen_task(caller: Caller, name: str) -> None:
    """Make a task ready again, as a release does. One that has just been claimed stays with its holder."""

    def rule(transition: TaskTransitionBuilder) -> list[Event]:
        if transition.task.live_claim(transition.now):
            return []
        return transition.release() if transition.task.claim else _made_ready(caller, transition)

    _apply_transition(caller, ClaimRef(name), rule, issues_too=True)


def _made_ready(caller: Caller, transition: TaskTransitionBuilder) -> list[Event]:
    task = transition.task
    is_adopted = task.spec.work_origin and not (caller.principal.agent or task.spec.role)
    adopted = [TaskUpdated(task=task.id, spec=replace(task.spec, work_origin=None))] if is_adopted else []
    if not (task.parked or task.rest_until or task.question):
        return [*adopted]
    return [*adopted, TaskReopened(task=task.id), *clear_alerts(transition.control, parked_subject(task.id))]


def _apply_transition(
    caller: Caller, ref: ClaimRef, rule: Callable[[TaskTransitionBuilder], Sequence[Event]], *, issues_too: bool = False
) -> None:
    agent = caller.principal.agent or (_worker_named(caller, ref.agent) if ref.agent else None)

    def decide(scheduler: SchedulerState) -> Sequence[Event]:
        task = scheduler.board.task(ref.task) if issues_too else scheduler.board.non_issue_task(ref.task)
        now = caller.now()
        claim = ref.claim or _own_claim(caller, task)
        if (
            caller.principal.agent
            and not claim
            and (task.claims or task.spec.list not in (caller.principal.agent, TEAM_LIST) or task.spec.script)
        ):
            raise Refused(f"This run does not hold {task.id}. Claim it first.")
        claims.must_hold(task, now, claim, agent)
        return rule(scheduler.transition(task, agent or _holder(task), now))

    _decide(caller, decide)


def _worker_named(caller: Caller, typed: str) -> str:
    name = checked_label(caller, "worker's name", typed)
    if name in (SCRIPTS, TEAM_LIST, OPERATOR):
        raise Refused(f"{name} is a name that the fleet uses. Give your own, such as claude.")
    return name


def _own_claim(caller: Caller, task: Task) -> str | None:
    """Return the claim that the calling run was served under, or took itself."""
    if caller.principal.run and task.claim and task.claim.run == caller.principal.run:
        return task.claim.claim
    return job.claim if isinstance(job := caller.trigger, JobAssigned) and job.task == task.id else None


def _holder(task: Task) -> str:
    return task.claim.agent if task.claim else OPERATOR


def _lease(fleet: OpenInstance, asked: timedelta | None) -> timedelta:
    if asked is not None and asked <= timedelta(0):
        raise Refused("A lease must be longer than zero. Give one such as 30m.")
    return asked or fleet.settings.heartbeat.lease
