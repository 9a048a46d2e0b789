"""Finding tasks, a page at a time."""

from typing import Literal

from msgspec import Struct

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.tasks.board import TaskRow, build_rows
from fleetlog.actors.operations.tasks.history import finished_page
from fleetlog.actors.operations.tasks.titles import TitleReader
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.ready import serving_order
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.projections.task_queries import TaskFilter

# A task is stuck if it is parked, has failed since it was last ready, or waits for an answer.
Lane = Literal["stuck", "claimed", "open", "done"]

_NOT_DONE: tuple[Lane, ...] = ("stuck", "claimed", "open")
_MOST_ROWS = 2**31


class TaskPage(Struct, frozen=True):
    """One page of the tasks that match."""

    rows: list[TaskRow]
    total: int  # on all pages
    counts: dict[Lane, int]  # under every filter but that of the lane


class TaskFinder:
    """The tasks that match some filters, by lane. Open ones are in serving order, and done ones the newest first.

    `text` is a part of an id or a title, in any case. `project` is a project's absolute path.
    """

    def __init__(
        self,
        fleet: OpenInstance,
        *,
        list_name: str | None = None,
        project: str | None = None,
        text: str | None = None,
        starred: bool = False,
    ) -> None:
        self.scheduler = fold_scheduler_state(StateTracker(fleet.log))
        self._fleet = fleet
        self._now = fleet.now()
        reader = TitleReader.of(fleet)
        self._matching = TaskFilter(
            list_name=list_name,
            project=project,
            starred=starred,
            text=(text or "").strip().encode(errors="replace").decode().casefold(),
            reads_private=reader.reads_private,
            session=reader.session,
        )
        self._open: dict[Lane, list[Task]] = {each: [] for each in _NOT_DONE}
        for task in sorted(_open_matches(fleet, self.scheduler.board, self._matching), key=serving_order):
            self._open[self._lane_of(task)].append(task)

    def page(self, lane: Lane | None = None, limit: int = 50, offset: int = 0) -> TaskPage:
        """Return a page of one lane or, with none, of all the lanes one after another."""
        if not (0 <= limit < _MOST_ROWS and 0 <= offset < _MOST_ROWS):
            raise Refused(f"A page's limit and offset are whole numbers from 0 to {_MOST_ROWS - 1:,}.")
        not_done = [task for each, tasks in self._open.items() if lane in (None, each) for task in tasks]
        first = not_done[offset : offset + limit]
        room = limit - len(first) if lane in (None, "done") else 0
        return self._with_finished(first, room, max(offset - len(not_done), 0), lane)

    def first_of_each_lane(self, limit: int) -> TaskPage:
        return self._with_finished([task for tasks in self._open.values() for task in tasks[:limit]], limit, 0, None)

    def lane_of(self, name: str) -> Lane:
        return self._lane_of(task) if (task := self.scheduler.board.tasks.get(name)) else "done"

    def _lane_of(self, task: Task) -> Lane:
        if task.live_claim(self._now):
            return "claimed"
        return "stuck" if task.parked or task.trouble or task.question else "open"

    def _with_finished(self, first: list[Task], limit: int, offset: int, lane: Lane | None) -> TaskPage:
        found, done = finished_page(self._fleet, self.scheduler.board, self._matching, limit, offset, first)
        counts: dict[Lane, int] = {each: len(tasks) for each, tasks in self._open.items()}
        counts["done"] = done
        rows = build_rows(self._fleet, self.scheduler, found.tasks.values(), found.changes, self._now)
        return TaskPage(rows, counts[lane] if lane else sum(counts.values()), counts)


def _open_matches(fleet: OpenInstance, board: Board, matching: TaskFilter) -> list[Task]:
    """Return the board's tasks that match, as the view matches the finished ones."""
    tasks = [
        task
        for task in board.tasks.values()
        if not task.issue
        and matching.list_name in (None, task.spec.list)
        and matching.project in (None, task.spec.project)
        and (task.spec.starred or not matching.starred)
    ]
    if not (text := matching.text):
        return tasks
    reader = TitleReader(matching.reads_private, matching.session)
    titles = fleet.log.bodies([reader.title_of(task.spec) for task in tasks])
    return [
        task
        for task, title in zip(tasks, titles, strict=True)
        if text in task.id.lower() or text in (title or b"").decode(errors="replace").casefold()
    ]
