"""The tasks that are not done, Linear's issues among them, and who holds them."""

from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events import tasks
from fleetlog.events.budget import BUDGET, OriginExhausted, RunCostSettled, RunCounted
from fleetlog.events.changes import ChangeSentBack
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.event import Record, agent_stream
from fleetlog.events.linear import LINEAR, LINEAR_OUTBOX, IssueEvent, IssueSeen, IssueUnwatched
from fleetlog.events.rules.tasks.change_state import ChangesState
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.moving import move_changes, move_workflows, moved_spec
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.workflow_state import WorkflowsState
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import BOARD, TaskClaimed, TaskEvent, TaskSpec
from fleetlog.events.workflows import InstanceMoved

_RELEASED_CLAIMS_KEPT = 200
_COMPLETIONS_KEPT = 100
_REMOVALS_KEPT = 200
_ORIGINS_KEPT = 300  # beside those of open tasks


class RecentCompletion(Struct, frozen=True):
    """The completion of a task, with its place in the log."""

    seq: int
    time: datetime
    event: tasks.TaskCompleted


class OriginTotals(Struct, omit_defaults=True):
    """What one origin has led to."""

    runs: int = 0  # by agents' own doing
    usage: Usage = Usage()  # that was charged to it, if it is a task
    is_exhausted: bool = False


class Board(Struct):
    """The open tasks and issues, with the workflows that they belong to.

    It drops what is finished, which no rule reads again. `projections/task_history.py` keeps that.
    """

    seq: int = 0  # of the last record that it took
    tasks: dict[str, Task] = field(default_factory=dict)
    added: int = 0
    moved_to: str = ""  # the instance's folder, if it was ever moved or copied
    lists: set[str] = field(default_factory=set)  # those that were created empty
    removed: list[str] = field(default_factory=list)  # the latest, and any whose change is open
    last_served: dict[str, int] = field(default_factory=dict)  # the seq of each agent's latest attempt
    released_claims: list[str] = field(default_factory=list)  # the latest claims that their own holders ended
    workflows: WorkflowsState = field(default_factory=WorkflowsState)
    changes: ChangesState = field(default_factory=ChangesState)
    in_review: dict[str, Task] = field(default_factory=dict)  # the done tasks that a revision could reopen
    lately: list[RecentCompletion] = field(default_factory=list)
    origins: dict[str, OriginTotals] = field(default_factory=dict)  # the one that was last used is last

    streams = (BOARD, BUDGET, LINEAR, LINEAR_OUTBOX)

    def apply(self, record: Record) -> None:
        self.seq = record.seq
        named = self.tasks.get(getattr(record.event, "task", None) or "")
        self.workflows.apply(record, named.spec if named else None)
        self._apply_to_changes(record, named)
        match event := record.event:
            case tasks.TaskAdded(task=name, spec=spec):
                self.added += 1
                waits_for = self._open_among(spec.after)
                self.tasks[name] = Task(name, self.added, spec, record.time, due=spec.due, waits_for=waits_for)
            case tasks.TaskUpdated(task=name, spec=spec, restarted=restarted):
                self._update(self.tasks[name], spec, restarted)
            case tasks.TaskListCreated(name=name):
                self.lists.add(name)
            case tasks.TaskRemoved(task=name):
                self._note_removal(name)
                self.tasks.pop(name, None)
                self._stop_waiting_for(name)
            case TaskEvent():
                self._apply_task_event(event, record)
            case IssueSeen() as seen:
                issue = Issue.of(seen, record.time)
                # An issue can leave the board and come back. Counting from the seq keeps its ids unique.
                self.tasks[seen.task] = Task(
                    seen.task, 0, issue.spec, record.time, issue, claims=record.seq, rounds=record.seq
                )
            case IssueUnwatched(task=name):
                self.tasks.pop(name, None)
            case IssueEvent(task=name) if (task := self.tasks.get(name)) and task.issue:
                if task.issue.apply(record):
                    task.reset_attempts()
                task.spec = task.issue.spec
            case InstanceMoved():
                self._move(event)
            case RunCostSettled():
                self._charge(event, named)
            case RunCounted(origin=origin):
                (totals := self._totals_of(origin)).runs += 1
                totals.is_exhausted = False
            case OriginExhausted(origin=origin):
                self._totals_of(origin).is_exhausted = True

    def _move(self, move: InstanceMoved) -> None:
        self.moved_to = move.root
        for task in (*self.tasks.values(), *self.in_review.values()):
            task.spec = moved_spec(task.spec, move)
        move_changes(self.changes, move)
        move_workflows(self.workflows, move)

    def _note_removal(self, name: str) -> None:
        older, latest = self.removed[: 1 - _REMOVALS_KEPT], self.removed[1 - _REMOVALS_KEPT :]
        self.removed = [*(each for each in older if each in self.changes.open), *latest, name]

    def _charge(self, settled: RunCostSettled, own: Task | None) -> None:
        """Charge a run to its task, to a subagent's parent, and to the task that it goes back to."""
        family = self.workflows.family_of(own.spec) if own else None
        names = {settled.task, family.first.task if family else None}
        if settled.origin and (payer := settled.origin.payer):
            self._totals_of(payer.round).usage += settled.usage
            is_current = (task := self.tasks.get(payer.task)) and task.round == payer.round
            names = names | {payer.task} if is_current else names - {payer.task}
        for name in names:
            if name in self.tasks:
                self.tasks[name].charge(settled.usage)

    def _totals_of(self, origin: str) -> OriginTotals:
        totals = self.origins.pop(origin, OriginTotals())
        self.origins[origin] = totals
        if len(self.origins) % _ORIGINS_KEPT == 0:
            kept = set(list(self.origins)[-_ORIGINS_KEPT:])
            for task in self.tasks.values():
                kept.add(task.round)
                if of_task := task.spec.work_origin:
                    kept.update((of_task.id, of_task.payer.round if of_task.payer else ""))
            self.origins = {name: each for name, each in self.origins.items() if name in kept}
        return totals

    def _apply_to_changes(self, record: Record, task: Task | None) -> None:
        if settled := self.changes.apply(
            record, task.spec if task else None, task.usage_this_time if task else Usage()
        ):
            self.in_review.pop(settled.task, None)
            if task:
                task.settled_changes += 1
        if isinstance(record.event, ChangeSentBack):
            self._reopen(task or self.in_review.pop(record.event.task), record.event)

    def _reopen(self, task: Task, sent_back: ChangeSentBack) -> None:
        """Put a task back on the board for a revision. One of a plan comes back as a task of its own."""
        task.spec = replace(task.spec, role=None, work_origin=None, branch=sent_back.conflict_with or task.spec.branch)
        task.done = None
        task.is_sent_back = True
        task.reset_attempts()
        self.tasks[task.id] = task

    def _open_among(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if name in self.tasks]

    def _update(self, task: Task, spec: TaskSpec, restarted: bool) -> None:
        if restarted or spec.due != task.spec.due:
            task.due = spec.due
        met = set(task.spec.after) - set(task.waits_for)
        task.spec = spec
        task.waits_for = [name for name in self._open_among(spec.after) if name not in met]

    def _apply_task_event(self, event: TaskEvent, record: Record) -> None:
        task = self.tasks[event.task]
        held = task.claim
        if held and not task.live_claim(record.time):
            task.lapsed = tuple({*task.lapsed, held.agent})
        task.apply(event, record)
        if held and not task.claim and record.by == agent_stream(held.agent):
            self.released_claims = [*self.released_claims, held.claim][-_RELEASED_CLAIMS_KEPT:]
        if isinstance(event, TaskClaimed) and event.served:
            self.last_served[event.agent] = record.seq
        if isinstance(event, tasks.TaskCompleted):
            self.lately = [*self.lately, RecentCompletion(record.seq, record.time, event)][-_COMPLETIONS_KEPT:]
            self._stop_waiting_for(task.id)
            if not event.next_due:
                task.done = record.time
                del self.tasks[task.id]
                if task.id in self.changes.open:
                    self.in_review[task.id] = task

    def _stop_waiting_for(self, name: str) -> None:
        for other in self.tasks.values():
            if name in other.waits_for:
                other.waits_for.remove(name)

    def new_id(self, number: int = 1) -> str:
        """Return the id for a new task. `number` counts the tasks that one decision adds, from 1."""
        return f"T-{self.added + number}"

    def task_id(self, typed: str) -> str:
        """Return the id of a task that exists, done or not, or refuse. `t-7` and `7` mean T-7."""
        if typed.strip().upper() in self.tasks:
            return typed.strip().upper()
        digits = typed.strip().upper().removeprefix("T").removeprefix("-")
        name = f"T-{int(digits)}" if digits.isdecimal() and len(digits) < 10 else typed
        if name in self.removed and name not in self.changes.open:
            raise NotFound(f"{name} was removed. `fleetlog task list` shows the tasks.")
        if not digits.isdecimal() or len(digits) >= 10 or not 0 < int(digits) <= self.added:
            raise NotFound(f"There is no task {typed!r}. `fleetlog task list` shows the tasks.")
        return name

    @property
    def issues(self) -> list[tuple[Task, Issue]]:
        return [(task, task.issue) for task in self.tasks.values() if task.issue]

    def non_issue_task(self, typed: str) -> Task:
        """Return an open task, and refuse an issue. This guards the changes that only Linear can make to an issue."""
        if (task := self.task(typed)).issue:
            raise Refused(f"{task.id} is an issue. Change it in Linear, or with `fleetlog linear`.")
        return task

    def task(self, typed: str) -> Task:
        """Return the open task or issue that was typed, or refuse."""
        name = self.task_id(typed)
        if name not in self.tasks:
            fate = "is done" if len(self.removed) < _REMOVALS_KEPT else "is done, or was removed"
            raise Refused(f"{name} {fate}. `fleetlog task add` makes a new task.")
        return self.tasks[name]
