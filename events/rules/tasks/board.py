"""The tasks that are not done, Linear's issues among them, and who holds them."""

from datetime import datetime

from msgspec import Struct, field

from fleetlog.events import tasks
from fleetlog.events.budget import BUDGET, RunSettled
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.event import Record, agent_stream
from fleetlog.events.linear import LINEAR, LINEAR_OUTBOX, IssueDropped, IssueEvent, IssueSeen
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.workflow_state import Workflow, WorkflowsState
from fleetlog.events.runs import Outcome, Usage
from fleetlog.events.tasks import BOARD, TaskClaimed, TaskEvent, TaskSpec
from fleetlog.events.text import Text

_LET_GO_KEPT = 200


class Task(Struct, omit_defaults=True):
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
    parked: bool = False
    done: datetime | None = None
    # The rest is counted since the task was last completed or reopened.
    failures: int = 0
    stalls: int = 0  # runs that made no progress
    fallback_index: int = 0
    last: Outcome | None = None  # why the run before was cut off
    cut_off: tuple[str, str] | None = None  # that run's agent and id, while the next can go on from it
    trouble: Text | None = None  # why it last failed, or was parked
    last_failure: Text | None = None
    usd: float | None = None
    tokens: int = 0

    def live_claim(self, now: datetime) -> TaskClaimed | None:
        return self.claim if self.lease_until and now < self.lease_until else None

    def apply(self, event: TaskEvent) -> None:
        match event:
            case TaskClaimed(until=until):
                self.failures += self.claim is not None  # a lapse that no heartbeat saw
                self.claim, self.lease_until, self.claims = event, until, self.claims + 1
                if self.issue:
                    self.issue.announced = event.agent
            case tasks.ClaimRenewed(until=until):
                self.lease_until = until
            case tasks.TaskReleased(outcome=outcome, fallback_index=fallback_index, stalled=stalled):
                cut_off = (event.agent, event.run) if event.run else self.cut_off
                self._end_claim(stalled)
                self.fallback_index, self.last, self.cut_off = fallback_index, outcome or self.last, cut_off
            case tasks.TaskCompleted(next_due=next_due):
                self._end_claim(stalled=False)
                if next_due:
                    self.due = next_due
                    self.start_afresh()
            case tasks.TaskFailed(reason=reason, retry_at=retry_at):
                self._end_claim(stalled=True)
                self.failures, self.rest_until, self.trouble = self.failures + 1, retry_at, reason
                self.last_failure = reason
            case tasks.TaskSkipped(next_due=next_due, rest_until=rest_until, stalled=stalled):
                self._end_claim(stalled)
                self.due, self.rest_until = next_due or self.due, rest_until
            case tasks.TaskDeferred(until=until, stalled=stalled):
                self._end_claim(stalled)
                self.rest_until = until
            case tasks.TaskParked(reason=reason):
                self.parked, self.trouble = True, reason
            case tasks.TaskReopened():
                self.start_afresh()

    def charge(self, usage: Usage) -> None:
        self.tokens += usage.tokens or 0
        if usage.cost_usd is not None:
            self.usd = (self.usd or 0) + usage.cost_usd
            if self.issue:
                self.issue.usd = (self.issue.usd or 0) + usage.cost_usd

    def _end_claim(self, stalled: bool) -> None:
        self.claim, self.lease_until, self.fallback_index, self.stalls = None, None, 0, self.stalls + stalled
        self.cut_off = None

    def start_afresh(self) -> None:
        self.parked, self.rest_until, self.trouble, self.last, self.usd = False, None, None, None, None
        self.failures, self.stalls, self.tokens, self.lapsed, self.cut_off = 0, 0, 0, (), None
        self.last_failure = None


class Board(Struct):
    tasks: dict[str, Task] = field(default_factory=dict)
    added: int = 0
    lists: set[str] = field(default_factory=set)  # those that were created empty
    removed: set[str] = field(default_factory=set)
    last_served: dict[str, int] = field(default_factory=dict)  # the seq of each agent's latest attempt
    let_go: list[str] = field(default_factory=list)  # the latest claims that their own holders ended
    workflows: WorkflowsState = field(default_factory=WorkflowsState)

    streams = (BOARD, BUDGET, LINEAR, LINEAR_OUTBOX)

    def apply(self, record: Record) -> None:
        named = self.tasks.get(getattr(record.event, "task", None) or "")
        if ended := self.workflows.apply(record, named.spec if named else None):
            self._put_away(ended)
        match event := record.event:
            case tasks.TaskAdded(task=name, spec=spec):
                self.added += 1
                self.tasks[name] = Task(
                    name, self.added, spec, record.time, None, spec.due, self._open_among(spec.after)
                )
            case tasks.TaskUpdated(task=name, spec=spec, restarted=restarted):
                self._update(self.tasks[name], spec, restarted)
            case tasks.ListCreated(name=name):
                self.lists.add(name)
            case tasks.TaskRemoved(task=name):
                self.removed.add(name)
                self.tasks.pop(name, None)
                self._stop_waiting_for(name)
            case TaskEvent():
                self._progress(event, record)
            case IssueSeen() as seen:
                issue = Issue.of(seen, record.time)
                # An issue can leave the board and come back, and no claim's id may come back with it.
                self.tasks[seen.task] = Task(seen.task, 0, issue.spec, record.time, issue, claims=record.seq)
            case IssueDropped(task=name):
                self.tasks.pop(name, None)
            case IssueEvent(task=name) if (task := self.tasks.get(name)) and task.issue:
                if task.issue.apply(record):
                    task.start_afresh()
                task.spec = task.issue.spec
            case RunSettled(task=str(name), usage=usage) if task := self.tasks.get(name):
                task.charge(usage)
                if (family := self.workflows.family_of(task.spec)) and family.first.task in self.tasks:
                    self.tasks[str(family.first.task)].charge(usage)

    def _open_among(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if name in self.tasks]

    def _update(self, task: Task, spec: TaskSpec, restarted: bool) -> None:
        if restarted or spec.due != task.spec.due:
            task.due = spec.due
        met = set(task.spec.after) - set(task.waits_for)
        task.spec, task.waits_for = spec, [name for name in self._open_among(spec.after) if name not in met]

    def _progress(self, event: TaskEvent, record: Record) -> None:
        task = self.tasks[event.task]
        held = task.claim
        if held and not task.live_claim(record.time):
            task.lapsed = tuple({*task.lapsed, held.agent})
        task.apply(event)
        if held and not task.claim and record.by == agent_stream(held.agent):
            self.let_go = [*self.let_go, held.claim][-_LET_GO_KEPT:]
        if isinstance(event, TaskClaimed) and event.served:
            self.last_served[event.agent] = record.seq
        if isinstance(event, tasks.TaskCompleted):
            self._stop_waiting_for(task.id)
            if not event.next_due:
                task.done = record.time
                self._retire(self.tasks.pop(task.id))

    def _stop_waiting_for(self, name: str) -> None:
        for other in self.tasks.values():
            if name in other.waits_for:
                other.waits_for.remove(name)

    def _retire(self, task: Task) -> None:
        """No rule needs a task that is done, so the board stays as small as the work in hand."""

    def _put_away(self, workflow: Workflow) -> None:
        """Nor does one need a workflow that has ended."""

    def new_id(self, number: int = 1) -> str:
        """Of the first task that one decision adds, or of a later one."""
        return f"T-{self.added + number}"

    def task_id(self, typed: str) -> str:
        """The id of a task that exists, done or not. `t-7` and `7` mean T-7."""
        if typed.strip().upper() in self.tasks:
            return typed.strip().upper()
        digits = typed.strip().upper().removeprefix("T").removeprefix("-")
        name = f"T-{int(digits)}" if digits.isdecimal() and len(digits) < 10 else typed
        if name in self.removed:
            raise NotFound(f"{name} was removed. `fleetlog task list` shows the tasks.")
        if not digits.isdecimal() or len(digits) >= 10 or not 0 < int(digits) <= self.added:
            raise NotFound(f"There is no task {typed!r}. `fleetlog task list` shows the tasks.")
        return name

    @property
    def issues(self) -> list[tuple[Task, Issue]]:
        return [(task, task.issue) for task in self.tasks.values() if task.issue]

    def own_task(self, typed: str) -> Task:
        """For what only Linear can do to an issue."""
        if (task := self.task(typed)).issue:
            raise Refused(f"{task.id} is an issue. Change it in Linear, or with `fleetlog linear`.")
        return task

    def task(self, typed: str) -> Task:
        name = self.task_id(typed)
        if name not in self.tasks:
            raise Refused(f"{name} is done. `fleetlog task add` makes a new task.")
        return self.tasks[name]


class BoardWithHistory(Board):
    """Also keeps what is done, for those who ask to see it."""

    finished: dict[str, Task] = field(default_factory=dict)
    ended: dict[str, Workflow] = field(default_factory=dict)

    def apply(self, record: Record) -> None:
        super().apply(record)
        if isinstance(record.event, tasks.TaskRemoved):
            self.finished.pop(record.event.task, None)

    def _retire(self, task: Task) -> None:
        self.finished[task.id] = task

    def _put_away(self, workflow: Workflow) -> None:
        self.ended[workflow.id] = workflow

    def workflow(self, name: str) -> Workflow | None:
        return self.workflows.open.get(name) or self.ended.get(name)
