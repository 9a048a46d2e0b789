"""What becomes of a task when an attempt at it ends: repeats, cooldowns and the loop breaker."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from fleetlog.events import tasks
from fleetlog.events.control import AlertRaised
from fleetlog.events.event import Event
from fleetlog.events.money import sum_known
from fleetlog.events.rules.fleet.control import FleetControlState, clear_alerts, raise_alert
from fleetlog.events.rules.tasks.cooldowns import COOLDOWN_AFTER_SKIP, cooldown_after_failure
from fleetlog.events.rules.tasks.repeats import next_time
from fleetlog.events.rules.tasks.reports import report_done, report_failure, report_parking
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runs import RunFinished, Usage
from fleetlog.events.settings import Settings
from fleetlog.events.text import Text

_PUT_OFF = Text.of("It was stopped, or put off, before it was finished.")


def parked_subject(task: str) -> str:
    """Return the subject of the alert that a task is parked."""
    return f"parked/{task}"


class TaskTransitionBuilder(Struct, frozen=True):
    """The ways in which an agent's attempt at a task can end. Each method returns the events of one way."""

    task: Task
    agent: str
    now: datetime
    settings: Settings
    control: FleetControlState
    usage: Usage = Usage()  # of the run that ends now, which the board has not yet counted

    @property
    def has_one_try(self) -> bool:
        """Return whether the task is never retried: a farm has other branches, and a subagent's parent can decide."""
        role = self.task.spec.role
        return role is not None and role.kind in ("try", "help")

    def complete(self, summary: Text | None = None) -> list[Event]:
        spec = self.task.spec
        completed = tasks.TaskCompleted(
            task=self.task.id,
            agent=self.agent,
            title=spec.title,
            summary=summary,
            next_due=self._next_due(),
            notify=spec.notify_on == "always" and not spec.reports_to,
        )
        return [
            completed,
            *report_done(self.task, self.agent, summary),
            *clear_alerts(self.control, parked_subject(self.task.id)),
            *self._alert_of_unheard(),
        ]

    def _alert_of_unheard(self) -> list[Event]:
        name = self.task.id
        if not (self.task.unheard and self.task.claim):
            return []
        text = (
            f"{name} was finished before it heard what was last said to it. `fleetlog task show {name}` has its result."
        )
        return [AlertRaised(subject=f"unheard/{name}", text=Text.of(text), until=self.now + timedelta(days=1))]

    def fail(self, reason: Text, *, is_nearly_done: bool = False) -> list[Event]:
        """Fail the attempt, with a cooldown that grows with each failure."""
        task = self.task
        failed = tasks.TaskFailed(
            task=task.id,
            agent=self.agent,
            title=task.spec.title,
            reason=reason,
            retry_at=self.now + cooldown_after_failure(task, is_nearly_done=is_nearly_done),
            notify=task.spec.notify_on != "never" and not task.spec.reports_to,
        )
        if self.has_one_try:
            return [failed, self._parked_quietly(reason)]
        return self._with_loop_breaker(failed, *report_failure(task, self.agent, reason))

    def skip(self, *, stalled: bool = True) -> list[Event]:
        """Move a repeating task to its next time, or let any other rest."""
        if self.has_one_try:
            return self.fail(_PUT_OFF)
        next_due = self._next_due()
        rest_until = None if next_due else self.now + COOLDOWN_AFTER_SKIP
        skipped = tasks.TaskSkipped(
            task=self.task.id, agent=self.agent, next_due=next_due, rest_until=rest_until, stalled=stalled
        )
        return self._with_loop_breaker(skipped) if stalled else [skipped]

    def defer(self, until: datetime, *, stalled: bool, reason: Text | None = None) -> list[Event]:
        """Let the task rest until a time. `stalled` says whether the loop breaker counts this attempt."""
        if self.has_one_try:
            return self.fail(reason or _PUT_OFF)
        deferred = tasks.TaskDeferred(task=self.task.id, until=until, stalled=stalled, reason=reason)
        return self._with_loop_breaker(deferred) if stalled else [deferred]

    def release(
        self, finished: RunFinished | None = None, *, fallback_index: int = 0, stalled: bool = False
    ) -> list[Event]:
        """End the claim without counting a failure."""
        outcome, run = (finished.outcome, finished.run) if finished else (None, None)
        released = tasks.TaskReleased(
            task=self.task.id,
            agent=self.agent,
            outcome=outcome,
            run=run,
            fallback_index=fallback_index,
            stalled=stalled,
        )
        return self._with_loop_breaker(released) if stalled else [released]

    def park(self, cause: str, runs: int) -> list[Event]:
        """Park the task until a person releases it, and raise an alert that says what it has cost."""
        if self.has_one_try:
            return [self._parked_quietly(Text.of(f"It was given up: {cause}."))]
        task = self.task
        cost = sum_known((task.usage.cost_usd, self.usage.cost_usd))
        tokens = (task.usage + self.usage).tokens or 0
        spent = f"${cost:,.4f}" if cost is not None else "an unknown amount"
        if tokens:
            spent += f" ({tokens:,} tokens)"
        text = (
            f"{task.id} is parked: {cause}. It has cost {spent}."
            f" `fleetlog {'linear' if task.issue else 'task'} show {task.id}` has its runs,"
            f" and `task release {task.id}` tries again."
        )
        parked = tasks.TaskParked(task=task.id, reason=Text.of(text), runs=runs, cost_usd=cost)
        return [parked, *self._tell_of_parking(text)]

    def refuse(self, reason: str) -> list[Event]:
        """End the claim and park the task at once, since another try would meet the same refusal."""
        task = self.task
        if self.has_one_try:
            return self.fail(Text.of(reason))
        text = (
            f"{task.id} is parked, and no model was asked. {reason} Then `fleetlog task release {task.id}` tries again."
        )
        parked = tasks.TaskParked(task=task.id, reason=Text.of(text), runs=task.stalls, cost_usd=task.usage.cost_usd)
        return [*self.release(), parked, *self._tell_of_parking(text)]

    def hold(self, reason: str) -> list[Event]:
        """Park the task for a cause outside its runs. A run that has it goes on."""
        task = self.task
        text = f"{task.id} is parked. {reason} `fleetlog task release {task.id}` lets it run as the board has it."
        parked = tasks.TaskParked(task=task.id, reason=Text.of(text), runs=task.stalls, cost_usd=task.usage.cost_usd)
        return [parked, *self._tell_of_parking(text)]

    def _tell_of_parking(self, text: str) -> list[Event]:
        """Raise the alert. If the task reports to a conversation, it is posted there and not announced."""
        posted = report_parking(self.task, Text.of(text))
        return [*raise_alert(self.control, parked_subject(self.task.id), text, self.now, notify=not posted), *posted]

    def _parked_quietly(self, reason: Text) -> Event:
        """Park the task with no alert, since the end of its workflow reports it."""
        return tasks.TaskParked(
            task=self.task.id, reason=reason, runs=self.task.claims, cost_usd=self.task.usage.cost_usd
        )

    def _with_loop_breaker(self, *events: Event) -> list[Event]:
        """Apply the loop breaker: return the events, and park the task too if enough runs have made no progress."""
        runs = self.task.stalls + 1
        if runs < self.settings.heartbeat.park_after or self.task.parked:
            return [*events]
        return [*events, *self.park(f"{runs} runs in a row made no progress", runs)]

    def _next_due(self) -> datetime | None:
        spec = self.task.spec
        zone = ZoneInfo(self.settings.timezone)
        if not spec.repeat:
            return None
        if self.task.is_sent_back and self.task.due and self.task.due > self.now:
            return self.task.due  # a revision is not one of the series
        if spec.from_completion:
            return next_time(spec.repeat, self.now, self.now, zone)
        return next_time(spec.repeat, spec.due or self.now, max(self.now, self.task.due or self.now), zone)
