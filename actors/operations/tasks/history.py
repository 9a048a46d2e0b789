"""The board with its history. What is open comes from the board, and what it has dropped comes from the views.

Every query is asked as of the board's own seq, so the two never overlap or leave a gap, in the past as in the present.
"""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.views import query_views
from fleetlog.events.changes import LeftoverWorkKept
from fleetlog.events.log.codec import decode
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.projections.task_queries import (
    EncodedTasks,
    EndedWorkflowsQuery,
    FinishedPageQuery,
    FinishedTasksQuery,
    KeptWorkQuery,
    SettledChangesQuery,
    TaskFilter,
)

T = TypeVar("T")


class TasksWithChanges(Struct, frozen=True):
    """Some tasks by id, and each one's open change, or else the last that was settled."""

    tasks: dict[str, Task]
    changes: dict[str, Change]


def all_tasks(fleet: OpenInstance, board: Board) -> TasksWithChanges:
    """Return every task: those that are open, then the finished ones, the oldest first."""
    return _joined(board, board.tasks.values(), query_views(fleet, FinishedTasksQuery(board.seq)))


def tasks_named(fleet: OpenInstance, board: Board, names: Iterable[str]) -> TasksWithChanges:
    """Return the tasks with these ids, open or done. One that was removed is left out, but its change is not."""
    names = list(names)
    open_tasks = [board.tasks[name] for name in names if name in board.tasks]
    with_past = [name for name in names if name not in board.tasks or board.tasks[name].settled_changes]
    found = query_views(fleet, FinishedTasksQuery(board.seq, with_past)) if with_past else EncodedTasks([], [], 0)
    return _joined(board, open_tasks, found)


def task_named(fleet: OpenInstance, board: Board, name: str) -> Task | None:
    """Return a task, open or done, or None if it was removed."""
    return board.tasks.get(name) or board.in_review.get(name) or tasks_named(fleet, board, [name]).tasks.get(name)


def finished_page(
    fleet: OpenInstance, board: Board, matching: TaskFilter, limit: int, offset: int, first: Iterable[Task] = ()
) -> tuple[TasksWithChanges, int]:
    """Return the open tasks `first` and a page of the finished ones that match, and how many of those there are."""
    first = list(first)
    beside = [task.id for task in first if task.settled_changes]
    found = query_views(fleet, FinishedPageQuery(board.seq, matching, limit, offset, beside))
    return _joined(board, first, found), found.total


def settled_changes(fleet: OpenInstance, board: Board, branches: list[str] | None = None) -> dict[str, Change]:
    """Return the last settled change on each of these branches, or on every branch."""
    found = query_views(fleet, SettledChangesQuery(board.seq, branches)) if branches != [] else []
    return {change.branch: change for change in _decoded(found, Change)}


def kept_work(fleet: OpenInstance, board: Board, task: str | None = None) -> list[LeftoverWorkKept]:
    """Return where things went that one task's worktrees, or all, held beside their branches."""
    return _decoded(query_views(fleet, KeptWorkQuery(board.seq, [task] if task else None)), LeftoverWorkKept)


def find_workflow(fleet: OpenInstance, board: Board, name: str) -> OpenWorkflowState | None:
    """Return a workflow, open or ended."""
    if workflow := board.workflows.open.get(name):
        return workflow
    return next(iter(_decoded(query_views(fleet, EndedWorkflowsQuery(board.seq, [name])), OpenWorkflowState)), None)


def workflows_of(fleet: OpenInstance, board: Board, project: str | None = None) -> list[OpenWorkflowState]:
    """Return the workflows of one project or of all, open or ended, in the order in which they began."""
    found = [each for each in board.workflows.open.values() if project in (None, each.begun.project)]
    if board.workflows.count > len(board.workflows.open):
        found += _decoded(query_views(fleet, EndedWorkflowsQuery(board.seq, project=project)), OpenWorkflowState)
    return sorted(found, key=lambda workflow: workflow.seq)


def _joined(board: Board, open_tasks: Iterable[Task], found: EncodedTasks) -> TasksWithChanges:
    return TasksWithChanges(
        {task.id: task for task in (*open_tasks, *_decoded(found.tasks, Task))},
        {change.task: change for change in _decoded(found.changes, Change)} | board.changes.open,
    )


def _decoded(states: list[str], kind: type[T]) -> list[T]:
    return [decode(state, kind) for state in states]
