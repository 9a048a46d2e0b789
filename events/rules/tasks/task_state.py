"""The state of one task or issue on the board."""

from datetime import datetime

from msgspec import Struct, field

from fleetlog.events import tasks
from fleetlog.events.event import Record
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.runs import Outcome, Usage
from fleetlog.events.tasks import TaskClaimed, TaskEvent, TaskSpec
from fleetlog.events.text import Text

_SETTING_TIMES = (
    TaskClaimed,
    tasks.ClaimRenewed,
    tasks.TaskCompleted,
    tasks.TaskFailed,
    tasks.TaskSkipped,
    tasks.TaskDeferred,
    tasks.TaskRetimed,
)


class TaskRemark(Struct):
    """What someone said to a task."""

    seq: int
    by: str
    text: Text
    question: Text | None = None  # that it answers
    heard_by: str | None = None  # the first run


class Task(Struct, omit_defaults=True):
    """The current state of one task or issue: its spec, its claim, its failures and its spend."""

    id: str
    number: int
    spec: TaskSpec
    created: datetime
    issue: Issue | None = None
    due: datetime | None = None  # the next time, where the task repeats
    waits_for: list[str] = field(default_factory=list)
    claim: TaskClaimed | None = None
    lease_until: datetime | None = None
    claims: int = 0
    lapsed: tuple[str, ...] = ()  # agents whose claim ran out, and who may still think that they hold it
    rest_until: datetime | None = None
    timed_at: datetime | None = None  # when its lease, its rest or its next time was last set
    parked: bool = False
    done: datetime | None = None
    reply: Text | None = None  # of its last completion
    settled_changes: int = 0
    is_sent_back: bool = False  # it is to be revised now, even if it repeats and its next time has not come
    round_began: int = 0  # the seq at which a repeating task moved on to its next time
    rounds: int = 0  # rises with each time of a repeat, and with each reopening
    remarks: list[TaskRemark] = field(default_factory=list)
    question: tasks.TaskAsked | None = None  # that waits for an answer
    asker: str | None = None  # the agent that last asked one, whose session has the work so far
    # The fields below count from when the task was last completed or reopened.
    failures: int = 0
    stalls: int = 0  # runs that made no progress
    fallback_index: int = 0
    last: Outcome | None = None  # why the run before was cut off
    cut_off: tuple[str, str] | None = None  # that run's agent and id, while the next can go on from it
    trouble: Text | None = None  # why it last failed, or was parked
    last_failure: Text | None = None
    usage: Usage = Usage()
    usage_this_time: Usage = Usage()  # which also begins anew when a repeat skips to its next time

    def live_claim(self, now: datetime) -> TaskClaimed | None:
        """Return the task's claim, unless it has none or the lease has run out."""
        return self.claim if self.lease_until and now < self.lease_until else None

    @property
    def round(self) -> str:
        """The name under which it is an origin now."""
        return f"{self.id}/{self.rounds}"

    @property
    def unheard(self) -> list[TaskRemark]:
        return [remark for remark in self.remarks if not remark.heard_by]

    def apply(self, event: TaskEvent, record: Record) -> None:
        if isinstance(event, tasks.TaskCompleted | tasks.TaskSkipped) and event.next_due:
            self.round_began = record.seq
            self.usage_this_time = Usage()
            self.rounds += 1
        if isinstance(event, _SETTING_TIMES):
            self.timed_at = record.time
        match event:
            case tasks.TaskRetimed():
                self.due, self.lease_until, self.rest_until = event.due, event.lease_until, event.rest_until
            case tasks.TaskAsked():
                self.question, self.asker = event, event.agent
            case tasks.TaskTold(text=text):
                # Any word to a task that waits lets it go on. It asks again if that was no answer.
                asked, self.question = self.question, None
                self.remarks.append(TaskRemark(record.seq, record.by, text, asked.question if asked else None))
            case tasks.TaskHeard(told=told, run=run):
                for remark in (each for each in self.unheard if each.seq == told):
                    remark.heard_by = run
            case TaskClaimed(until=until):
                if self.claim is not None:  # the last claim ran out, and no heartbeat recorded the failure
                    self.failures += 1
                self.claim, self.lease_until = event, until
                self.claims += 1
                if self.issue:
                    self.issue.announced = event.agent
            case tasks.ClaimRenewed(until=until):
                self.lease_until = until
            case tasks.TaskReleased(outcome=outcome, fallback_index=fallback_index, stalled=stalled):
                cut_off = (event.agent, event.run) if event.run else self.cut_off
                self._end_claim(stalled)
                self.fallback_index = fallback_index
                self.last = outcome or self.last
                self.cut_off = cut_off
            case tasks.TaskCompleted(next_due=next_due):
                self._end_claim(stalled=False)
                self.is_sent_back = False
                self.reply = event.summary
                self.question = self.asker = None
                self.remarks = [] if next_due else self.remarks  # which a revision still has
                if next_due:
                    self.due = next_due
                    self.reset_attempts()
            case tasks.TaskFailed(reason=reason, retry_at=retry_at):
                self._end_claim(stalled=True)
                self.failures += 1
                self.rest_until = retry_at
                self.trouble = self.last_failure = reason
            case tasks.TaskSkipped(next_due=next_due, rest_until=rest_until, stalled=stalled):
                self._end_claim(stalled)
                self.due = next_due or self.due
                self.is_sent_back = self.is_sent_back and not next_due
                self.rest_until = rest_until
            case tasks.TaskDeferred(until=until, stalled=stalled):
                self._end_claim(stalled)
                self.rest_until = until
            case tasks.TaskParked(reason=reason):
                self.parked = True
                self.trouble = reason
            case tasks.TaskReopened():
                self.question = None
                self.reset_attempts()

    def charge(self, usage: Usage) -> None:
        """Add a run's usage to what the task has spent."""
        self.usage += usage
        self.usage_this_time += usage
        if self.issue:
            self.issue.usage += usage

    def _end_claim(self, stalled: bool) -> None:
        self.claim = self.lease_until = None
        self.fallback_index = 0
        self.cut_off = None
        if stalled:
            self.stalls += 1

    def reset_attempts(self) -> None:
        """Unpark the task, and reset its rest, failures and spend."""
        self.rounds += 1
        self.parked = False
        self.rest_until = None
        self.lapsed = ()
        self.failures = self.stalls = 0
        self.trouble = self.last_failure = None
        self.last = self.cut_off = None
        self.usage = self.usage_this_time = Usage()
