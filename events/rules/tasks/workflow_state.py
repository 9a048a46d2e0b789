"""The workflows that have not ended, with what each of their tasks has yielded. The board folds this."""

import re
from datetime import datetime

from msgspec import Struct, field

from fleetlog.events import tasks, workflows
from fleetlog.events.budget import RunCostSettled
from fleetlog.events.event import Record
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import TaskSpec, WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import (
    BranchScore,
    PlanGenerated,
    PlanStarted,
    WorkflowBegun,
    WorkflowEnded,
    WorkflowEvent,
    WorkMerged,
)

_FAMILIES_KEPT = 200


class WorkflowTaskState(Struct, omit_defaults=True):
    """A task of a workflow. Unlike the board's own entry, this outlasts its completion."""

    spec: TaskSpec
    role: WorkflowRole
    agent: str | None = None  # who took it last
    done: bool = False
    result: Text | None = None
    handed_in: Text | None = None
    merged: WorkMerged | None = None
    score: BranchScore | None = None
    rejections: int = 0
    usage: Usage = Usage()


class OpenWorkflowState(Struct, omit_defaults=True):
    """The current state of one workflow and of its tasks."""

    seq: int
    time: datetime
    begun: WorkflowBegun
    target: str | None = None
    members: dict[str, WorkflowTaskState] = field(default_factory=dict)
    generated: PlanGenerated | None = None
    opened: PlanStarted | None = None
    only: set[str] = field(default_factory=set)  # the tasks that the plan was opened for; empty means all
    last_merged: WorkMerged | None = None
    awaited: datetime | None = None
    was_stuck: bool = False
    is_reviewed: bool = False  # as its latest `fleetlog run` asked
    ended: WorkflowEnded | None = None

    @property
    def id(self) -> str:
        return self.begun.workflow

    @property
    def open_tasks(self) -> list[str]:
        return [name for name, member in self.members.items() if not member.done]

    @property
    def builds(self) -> dict[str, WorkflowTaskState]:
        """Return the build tasks, without the fixes and conflict resolutions that they led to."""
        return {name: m for name, m in self.members.items() if m.role.kind == "build" and not m.role.about}

    def serves(self, task: str) -> bool:
        """Return whether the heartbeat may serve this task now. A plan's tasks wait until it is opened for them."""
        return self.begun.kind != "plan" or (self.opened is not None and self.means(task))

    def means(self, task: str) -> bool:
        """Return whether the latest `fleetlog run` covers this task, even if the plan has been held since."""
        return not self.only or task in self.only

    def branch_of(self, task: str) -> str:
        """Return the git branch that a task works on."""
        role = self.members[task].role
        return f"{self.begun.branch}-{role.key if role.kind == 'try' else (role.tree or task).lower()}"

    def apply(self, event: WorkflowEvent) -> None:
        member = self.members.get(getattr(event, "task", ""))
        match event:
            case PlanGenerated():
                self.generated = event
            case PlanStarted():
                self.opened = event
                self.only = set(event.only)
                self.target = event.target
                self.is_reviewed = event.review
            case workflows.PlanPaused():
                self.opened = None
            case workflows.SubagentAwaited():
                self.awaited = event.until
            case workflows.SubagentDetached():
                self.awaited = None
            case workflows.WorkflowStuck():
                self.was_stuck = True
            case WorkflowEnded():
                self.ended = event
            case workflows.WorkHandedIn() if member:
                member.handed_in = event.reply
            case WorkMerged() if member:
                member.merged = self.last_merged = event
            case workflows.BranchScored() if member:
                member.score = event.score
            case workflows.WorkRejected() if member:
                member.rejections += 1


class WorkflowProjectState(Struct, omit_defaults=True):
    """What is remembered of a project: its checks, its spec, and what it has shipped."""

    test: Text | None = None
    lint: Text | None = None
    spec: str | None = None
    shipped: set[str] = field(default_factory=set)  # the keys of the items that earlier cycles built


class SubagentTree(Struct, omit_defaults=True):
    """A root run and all its subagents, which share its cap."""

    first: workflows.ParentRun
    own: Usage  # the root run's own usage
    delegated: Usage = Usage()
    size: int = 0


class WorkflowsState(Struct):
    """The open workflows, the projects that they run in, and the recent subagent trees."""

    open: dict[str, OpenWorkflowState] = field(default_factory=dict)
    count: int = 0
    projects: dict[str, WorkflowProjectState] = field(default_factory=dict)
    chosen: dict[str, str] = field(default_factory=dict)  # each client's project
    families: dict[str, SubagentTree] = field(default_factory=dict)

    @property
    def next_id(self) -> str:
        return f"W-{self.count + 1}"

    def of(self, spec: TaskSpec) -> OpenWorkflowState | None:
        """Return the open workflow that a task belongs to, if any."""
        return self.open.get(spec.role.workflow) if spec.role else None

    def plan_of(self, project: str) -> OpenWorkflowState | None:
        return next((w for w in self.open.values() if w.begun.kind == "plan" and w.begun.project == project), None)

    def project(self, path: str) -> WorkflowProjectState:
        return self.projects.get(path) or WorkflowProjectState()

    def family_of(self, spec: TaskSpec) -> SubagentTree | None:
        """Return the subagent tree that a task belongs to, if any."""
        workflow = self.of(spec)
        return self.families.get(workflow.begun.parent.family) if workflow and workflow.begun.parent else None

    def waiting_tasks(self, now: datetime) -> set[str | None]:
        """Return the tasks whose run is waiting for a subagent."""
        return {w.begun.parent.task for w in self.open.values() if w.begun.parent and w.awaited and now < w.awaited}

    def apply(self, record: Record, before: TaskSpec | None) -> None:
        """Apply a record. `before` is the spec, before this event, of the task that the event names."""
        match event := record.event:
            case workflows.ProjectChecksSet():
                project = self.projects.setdefault(event.project, WorkflowProjectState())
                project.test, project.lint = event.test, event.lint
            case workflows.WorkflowProjectChosen():
                self.chosen[f"{record.by} {event.folder}"] = event.project
            case WorkflowBegun():
                self._begin(OpenWorkflowState(record.seq, record.time, event, event.target))
            case WorkflowEvent() if workflow := self.open.get(event.workflow):
                workflow.apply(event)
                if isinstance(event, PlanGenerated):
                    self.projects.setdefault(workflow.begun.project, WorkflowProjectState()).spec = event.spec
                if workflow.ended:
                    self._end(workflow)
            case tasks.TaskAdded(spec=spec) | tasks.TaskUpdated(spec=spec) if spec.role and (workflow := self.of(spec)):
                member = workflow.members.setdefault(event.task, WorkflowTaskState(spec, spec.role))
                member.spec, member.role = spec, spec.role
                if spec.role.about in workflow.only:
                    workflow.only.add(event.task)
            case tasks.TaskRemoved():
                for each in self.open.values():
                    each.members.pop(event.task, None)
            case tasks.TaskEvent() if before and (workflow := self.of(before)):
                _apply_task_event(workflow.members[event.task], event)
            case RunCostSettled():
                self._settle(event, before)

    def _begin(self, workflow: OpenWorkflowState) -> None:
        self.open[workflow.id] = workflow
        self.count += 1
        if not (parent := workflow.begun.parent):
            return
        family = self.families.pop(parent.family, None) or SubagentTree(parent, parent.spent)
        family.size += 1
        if parent.depth == 1:
            family.own = parent.spent
        kept = {w.begun.parent.family for w in self.open.values() if w.begun.parent}
        kept.update(list(self.families)[-_FAMILIES_KEPT:])
        self.families = {run: each for run, each in self.families.items() if run in kept} | {parent.family: family}

    def _end(self, workflow: OpenWorkflowState) -> None:
        if workflow.begun.kind == "plan":
            built = (member.role for member in workflow.builds.values() if member.done)
            shipped = self.projects.setdefault(workflow.begun.project, WorkflowProjectState()).shipped
            shipped.update(key for role in built for key in (role.key, *role.covers) if key)
        del self.open[workflow.id]

    def _settle(self, settled: RunCostSettled, spec: TaskSpec | None) -> None:
        if family := self.families.get(settled.run):
            family.own = settled.usage
        if spec and (family := self.family_of(spec)):
            family.delegated += settled.usage
        if spec and (workflow := self.of(spec)):
            member = workflow.members[str(settled.task)]
            member.usage += settled.usage


def _apply_task_event(member: WorkflowTaskState, event: tasks.TaskEvent) -> None:
    match event:
        case tasks.TaskClaimed():
            member.agent = event.agent
        case tasks.TaskCompleted():
            member.done = True
            member.result = event.summary
            member.handed_in = None
        case tasks.TaskFailed():
            member.handed_in = None
        case tasks.TaskReopened():
            member.rejections = 0


def workflow_id(typed: str) -> str | None:
    """Normalise a typed id such as `w7` to W-7, or return None if it is not a workflow's id."""
    found = re.fullmatch(r"w-?(\d{1,9})", typed.strip(), re.IGNORECASE)
    return f"W-{int(found[1])}" if found else None
