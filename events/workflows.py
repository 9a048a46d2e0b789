"""A workflow is a graph of tasks on the board: a plan, a farm, a file's steps, or one subagent."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from fleetlog.events.event import Event
from fleetlog.events.messages import MessageReceived
from fleetlog.events.runs import RunStep, Usage
from fleetlog.events.settings import Mode
from fleetlog.events.tasks import BOARD
from fleetlog.events.text import Text

Kind = Literal["plan", "farm", "file", "subagent"]
Check = Literal["test", "lint"]
End = Literal["done", "failed", "stopped"]


class PlanItem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A task that a plan calls for, before it has an id."""

    key: str  # a digest of its title and criteria
    digest: str  # of all that it says
    title: Text
    notes: Text | None = None
    criteria: Text | None = None
    files: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # keys
    covers: tuple[str, ...] = ()  # the keys of the spec's own items, where an agent made the plan


class FarmScore(Struct, frozen=True, kw_only=True, omit_defaults=True):
    commits: int
    added: int = 0
    removed: int = 0
    files: int = 0
    tests: bool | None = None  # None where they were not run
    lint: bool | None = None


class FarmSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    scores: bool = True
    fails_fast: bool = False
    remembers: bool = True
    posts: bool = True


class ParentRun(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The run that delegated. All its subagents, and theirs, are one family, which shares the first run's allowance."""

    run: str
    task: str | None = None
    family: str  # that first run
    depth: int = 1
    usd: float | None = None  # what the run was allowed
    tokens: int | None = None
    spent: Usage = Usage()  # by then


class BoardEvent(Event, frozen=True):
    @property
    def stream(self) -> str:
        return BOARD


class ChecksSet(BoardEvent, frozen=True, kw_only=True, tag="project.checks_set"):
    """A shell command each. With None, the project's files decide."""

    project: str
    test: Text | None = None
    lint: Text | None = None


class ProjectChosen(BoardEvent, frozen=True, kw_only=True, tag="project.chosen"):
    """For the later calls of the client that appended this."""

    project: str
    folder: str = ""  # that the client was started in


class WorkflowEvent(BoardEvent, frozen=True):
    workflow: str


class WorkflowBegun(WorkflowEvent, frozen=True, kw_only=True, tag="workflow.begun"):
    kind: Kind
    title: Text
    project: str
    # Its own branches are named after this, and merged work waits on it. None where its tasks get no worktree.
    branch: str | None = None
    target: str | None = None  # the branch that its work is merged into
    base: str | None = None  # or the commit that every task starts from
    # Of a file's workflow, the message just before this event. Of a subagent, the one that its result is to come as.
    message: MessageReceived | None = None
    agent: str | None = None
    parent: ParentRun | None = None
    farming: FarmSettings = FarmSettings()
    mode: Mode | None = None  # of the run or conversation that began it; its own runs get no wider one


class PlanGenerated(WorkflowEvent, frozen=True, kw_only=True, tag="plan.generated"):
    spec: str  # a path, from the project
    digest: str  # of the spec, and of who read it
    keys: tuple[str, ...]


class PlanOpened(WorkflowEvent, frozen=True, kw_only=True, tag="plan.opened"):
    """The heartbeat serves a plan's tasks only between this and `plan.held`."""

    target: str
    only: tuple[str, ...] = ()
    agent: str | None = None


class PlanHeld(WorkflowEvent, frozen=True, kw_only=True, tag="plan.held"):
    pass


class WorkHandedIn(WorkflowEvent, frozen=True, kw_only=True, tag="work.handed_in"):
    """The agent's part is over. An attempt after a crash goes on from here, and asks no model."""

    task: str
    reply: Text


class WorkMerged(WorkflowEvent, frozen=True, kw_only=True, tag="work.merged"):
    task: str
    before: str
    commit: str
    branch: str
    tested: bool


class WorkScored(WorkflowEvent, frozen=True, kw_only=True, tag="work.scored"):
    task: str
    score: FarmScore


class WorkRejected(WorkflowEvent, frozen=True, kw_only=True, tag="work.rejected"):
    task: str  # the check that rejected it
    reason: Text


class WorkflowAwaited(WorkflowEvent, frozen=True, kw_only=True, tag="workflow.awaited"):
    """Until then its parent takes no slot, and gets the result from its call, not as a message."""

    until: datetime


class WorkflowLeft(WorkflowEvent, frozen=True, kw_only=True, tag="workflow.left"):
    """The run that waited for it has ended, so the result goes as a message."""


class WorkflowStuck(WorkflowEvent, frozen=True, kw_only=True, tag="workflow.stuck"):
    """Its message is closed, since a task needs a person. It goes on once that task does."""


class WorkflowEnded(WorkflowEvent, frozen=True, kw_only=True, tag="workflow.ended"):
    outcome: End
    result: Text
    winner: str | None = None


class CheckFinished(RunStep, frozen=True, kw_only=True, tag="run.checked"):
    name: Check
    command: Text
    passed: bool
    output: Text


class WorkDelivered(RunStep, frozen=True, kw_only=True, tag="run.delivered"):
    """What became of a workflow's work after the agent's answer."""

    problem: Text | None = None
    conflicts: tuple[str, ...] = ()
    merged: WorkMerged | None = None
    score: FarmScore | None = None
    planned: tuple[PlanItem, ...] = ()
