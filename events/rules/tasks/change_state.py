"""The changes that are being made or wait for review, and those whose worktrees are still to go."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from fleetlog.events import changes, tasks
from fleetlog.events.budget import RunCostSettled
from fleetlog.events.changes import ChangeAccepted, ChangeBegun, ChangeEvent, ChangeProposed, ChangeSentBack
from fleetlog.events.event import Record
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import TaskSpec
from fleetlog.events.text import Text

# A change is "finished" between the end of its task and its proposal, where the two do not commit together.
ChangeStage = Literal["working", "finished", "waiting", "accepted", "discarded", "empty"]


class Change(Struct, omit_defaults=True):
    """The current state of one task's change."""

    begun: ChangeBegun
    spec: TaskSpec  # of its task
    since: datetime  # when it reached its stage
    agent: str  # who worked on it last
    stage: ChangeStage = "working"
    built_on: list[str] = field(default_factory=list)  # the tasks whose changes it contains, until they are settled
    lost: list[str] = field(default_factory=list)  # those of them that were discarded
    handed_in: changes.ChangeHandedIn | None = None
    proposed: ChangeProposed | None = None
    accepted: ChangeAccepted | None = None
    revisions: list[ChangeSentBack] = field(default_factory=list)
    answered: int = 0  # how many of those were made
    is_stale: bool = False  # its next run first brings in what it builds on, as that is by then
    summary: Text | None = None
    usage: Usage = Usage()

    @property
    def task(self) -> str:
        return self.begun.task

    @property
    def branch(self) -> str:
        return self.begun.branch

    @property
    def is_sent_back(self) -> bool:
        return self.answered < len(self.revisions)

    def reach(self, stage: ChangeStage, time: datetime) -> None:
        self.stage = stage
        self.since = time


class ChangesState(Struct):
    """The open changes by task, and the settled ones that still have a worktree, by branch."""

    open: dict[str, Change] = field(default_factory=dict)
    leaving: dict[str, Change] = field(default_factory=dict)
    # For a task that changed nothing, the waiting changes that it built on. The tasks after it build on those.
    passed_on: dict[str, list[str]] = field(default_factory=dict)

    def built_on_by(self, spec: TaskSpec) -> list[Change]:
        """Return the open changes of the tasks that a task comes after, each after those that it builds on."""
        direct = [each for name in spec.after for each in (*self.passed_on.get(name, ()), name) if each in self.open]
        names = (each for name in direct for each in (*self.open[name].built_on, name))
        return [self.open[name] for name in dict.fromkeys(names)]

    def hold_of(self, change: Change) -> str | None:
        """Return why a change cannot be accepted or built on for now, or None."""
        if change.lost:
            return f"it builds on {', '.join(change.lost)}, which was discarded"
        busy = [name for name in change.built_on if self.open[name].stage != "waiting"]
        return f"it builds on {', '.join(busy)}, which is being revised" if busy else None

    def apply(self, record: Record, spec: TaskSpec | None, spent: Usage) -> Change | None:
        """Apply a record, and return the change that it settled, if any.

        `spec` and `spent` are those of the task which it names. Runs that changed nothing count towards its change.
        """
        event = record.event
        change = self.open.get(getattr(event, "task", None) or "")
        if isinstance(event, ChangeBegun) and spec:
            self._begin(change or Change(event, spec, record.time, event.agent, usage=spent), event, record.time)
        elif isinstance(event, changes.ChangeClosed) and event.branch in self.leaving:
            del self.leaving[event.branch]
        elif change and isinstance(event, ChangeEvent) and event.branch == change.branch:
            return self._apply_change_event(change, event, record.time)
        elif change:
            return self._apply_task_event(change, record)
        return None

    def _begin(self, change: Change, begun: ChangeBegun, time: datetime) -> None:
        change.begun = begun
        change.built_on = [name for name in begun.built_on if name in self.open]
        change.lost = []
        change.is_stale = False
        change.reach("working", time)
        self.open[begun.task] = change
        self.passed_on.pop(begun.task, None)

    def _apply_change_event(self, change: Change, event: ChangeEvent, time: datetime) -> Change | None:
        match event:
            case changes.ChangeHandedIn():
                change.handed_in = event
            case ChangeProposed():
                change.handed_in = None
                change.proposed = event
                change.answered = len(change.revisions)
                change.is_stale = True
                change.reach("waiting", time)
            case ChangeSentBack():
                change.revisions.append(event)
                change.reach("working", time)
            case ChangeAccepted():
                change.accepted = event
                return self._settle(change, "accepted", time)
            case changes.ChangeDiscarded():
                return self._settle(change, "discarded", time)
            case changes.ChangeClosed():
                return self._settle(change, "empty", time)
        return None

    def _apply_task_event(self, change: Change, record: Record) -> Change | None:
        is_working = change.stage == "working"
        match event := record.event:
            case tasks.TaskClaimed(served=True):
                change.agent = event.agent
            case tasks.TaskUpdated(spec=spec):
                change.spec = spec
            case tasks.TaskFailed():
                change.handed_in = None
            case tasks.TaskCompleted() | tasks.TaskSkipped(next_due=datetime()):
                change.summary = getattr(event, "summary", None) or change.summary
                if is_working:
                    change.reach("finished", record.time)
            case tasks.TaskRemoved() if is_working:
                return self._settle(change, "discarded", record.time)
            case RunCostSettled(usage=usage):
                change.usage += usage
        return None

    def _settle(self, change: Change, stage: ChangeStage, time: datetime) -> Change:
        name = change.task
        change.reach(stage, time)
        del self.open[name]
        if stage == "empty":
            self.passed_on[name] = change.built_on
        else:
            self.leaving[change.branch] = change
        for other in self.open.values():
            if name in other.built_on:
                other.built_on.remove(name)
                if stage != "accepted":
                    other.lost.append(name)
        remaining = {task: [each for each in names if each in self.open] for task, names in self.passed_on.items()}
        self.passed_on = {task: names for task, names in remaining.items() if names}
        return change
