"""What may be done with a change, and what that means for the tasks after it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from hashlib import sha256

from fleetlog.events.changes import (
    ChangeAccepted,
    ChangeClosed,
    ChangeDiscarded,
    ChangeEvent,
    ChangeProposed,
    ChangeSentBack,
    TestVerdict,
)
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.fleet.control import FleetControlState, raise_alert
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import parked_subject
from fleetlog.events.tasks import TaskParked
from fleetlog.events.text import Text


def branch_for(board: Board, task: Task) -> str:
    """Return the branch of a task's change.

    Ids begin again in each instance, and a repository can outlive several, so the name has a part that is unique.
    That also tells a copy of an instance from its original.
    """
    if change := board.changes.open.get(task.id):
        return change.branch
    unique = sha256(f"{task.created.isoformat()} {task.settled_changes}{board.moved_to}".encode()).hexdigest()[:4]
    return f"fleetlog/{task.id.lower()}-{unique}"


def ends_in_a_change(board: Board, task: Task) -> bool:
    """Return whether a task's work waits for review, if its project is a git repository."""
    spec = task.spec
    if task.id in board.changes.open:
        return True
    if not spec.role:
        return not (task.issue or spec.script or spec.in_place)
    workflow = board.workflows.of(spec)
    return bool(workflow and workflow.is_reviewed and spec.role.kind == "build" and not spec.role.about)


def why_behind_a_change(board: Board, task: Task) -> str | None:
    """Return why a task must wait for the change of one that it comes after, or None."""
    for change in board.changes.built_on_by(task.spec) if task.spec.after else ():
        if task.spec.project != change.spec.project and not is_within(task.spec.project, change.begun.repository):
            continue
        if change.stage != "waiting":
            return f"waits for {change.task}, whose change is not finished"
        if hold := board.changes.hold_of(change):
            return f"waits for {change.task}, whose change is held: {hold}"
        if not ends_in_a_change(board, task):
            return f"waits for `fleetlog task accept {change.task}`, since it cannot build on a waiting change"
    return None


def is_within(folder: str, top: str) -> bool:
    return f"{folder}/".startswith(f"{top.rstrip('/')}/")


def still_due(board: Board, events: Sequence[Event]) -> list[Event]:
    """Return the events that were gathered about a change, unless someone else has settled that meanwhile."""
    for event in events:
        if isinstance(event, ChangeEvent):
            change = board.changes.open.get(event.task)
            is_open = change is not None and change.branch == event.branch and change.stage != "waiting"
            is_leaving = isinstance(event, ChangeClosed) and event.branch in board.changes.leaving
            if change and is_open and isinstance(event, ChangeDiscarded):
                return [*events, *_parked_behind(board, change)]
            return list(events) if is_open or is_leaving else []
    return list(events)


def proposal_of(board: Board, change: Change, now: datetime) -> ChangeProposed:
    """Return what a change proposes, or refuse while its task is at work."""
    task = board.tasks.get(change.task)
    if task and task.live_claim(now):
        raise Refused(f"{change.task} is being worked on. Wait until `fleetlog review` lists it.")
    if change.stage != "waiting" or not change.proposed:
        raise Refused(
            f"{change.task} is not finished. Wait for it, or end it as it is with `fleetlog task done {change.task}`."
        )
    return change.proposed


def to_accept(board: Board, change: Change, now: datetime) -> list[ChangeProposed]:
    """Return the proposals that accepting a change lands, in order: those that it builds on, and then its own."""
    name = change.task
    own = proposal_of(board, change, now)
    if hold := board.changes.hold_of(change):
        way_out = f"`fleetlog task revise {name} TEXT` redoes it without that" if change.lost else "Wait for that"
        raise Refused(f"{name} is held: {hold}. {way_out}, or `fleetlog task discard {name}` drops it.")
    earlier = [each for base in change.built_on for each in to_accept(board, board.changes.open[base], now)]
    return [*dict.fromkeys(earlier), own]


def accept(landed: list[ChangeProposed], target: str, commit: str, tests: TestVerdict | None) -> list[Event]:
    """Record that these proposals are merged. The last is the one that was asked for."""
    asked = landed[-1].task
    return [
        ChangeAccepted(
            task=each.task,
            branch=each.branch,
            target=target,
            commit=commit,
            tests=tests,
            along_with=None if each.task == asked else asked,
        )
        for each in landed
    ]


def send_back(
    board: Board, change: Change, comment: Text, now: datetime, *, conflict_with: str | None = None
) -> list[Event]:
    """Reopen a change's task with a comment. A further comment joins a revision that no run has begun."""
    task = board.tasks.get(change.task)
    if change.task in board.removed:
        raise Refused(f"{change.task} was removed, so no agent can take it again. Accept or discard its change.")
    if not (task and change.is_sent_back and not task.live_claim(now)):
        proposal_of(board, change, now)
    return [ChangeSentBack(task=change.task, branch=change.branch, comment=comment, conflict_with=conflict_with)]


def discard(board: Board, control: FleetControlState, change: Change, now: datetime) -> list[Event]:
    """Discard a change, and park the tasks that were to build on it."""
    proposal_of(board, change, now)
    events: list[Event] = [ChangeDiscarded(task=change.task, branch=change.branch)]
    for parked in _parked_behind(board, change):
        events += [parked, *raise_alert(control, parked_subject(parked.task), parked.reason.content, now)]
    return events


def _parked_behind(board: Board, change: Change) -> Iterator[TaskParked]:
    for task in board.tasks.values():
        if change in board.changes.built_on_by(task.spec) and not (task.claim or task.parked):
            text = (
                f"{task.id} is parked: it comes after {change.task}, whose change was discarded."
                f" `fleetlog task release {task.id}` runs it without that change."
            )
            yield TaskParked(task=task.id, reason=Text.of(text), runs=task.stalls, cost_usd=task.usage.cost_usd)
