"""A simulated fleet whose tasks change a real repository, and whose operator reviews them."""

import re
from collections import defaultdict
from contextlib import suppress

from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.actors.operations.changes import review
from fleetlog.actors.operations.changes.accepting import accept_change
from fleetlog.actors.operations.tasks import editing
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.events.errors import Refused
from tests.simulation.world import World

_MOST_TASKS = 6


class ReviewWorld(World):
    """Each run adds its id to its task's file, and some to one that all tasks share."""

    def __init__(self, folder, seed):
        (folder / "fleet").mkdir()
        super().__init__(folder / "fleet", seed)
        self.repository, self.tasks, self.written = folder / "shop", [], []
        self.follows = defaultdict(lambda: None)  # the task that each comes after
        git(folder, "init", "-q", "-b", "main", "shop")
        (self.repository / "shared").write_text("")
        git(self.repository, "add", "shared")
        self._commit()
        (self.repository / "mine").write_text("uncommitted")

    def _doings(self):
        return {self._add_task: 6, self._review: 12, self._commit: 1, self._end_by_hand: 0.5, self._stop: 0.3}

    def _commit(self):
        git(self.repository, *AS_FLEETLOG, "commit", "--allow-empty", "-qm", f"By the operator, at {self.now}")

    def _add_task(self):
        if len(self.tasks) < _MOST_TASKS:
            after = tuple(self.tasks[-1:]) if self.random.random() < 0.6 else ()
            task = editing.add_task(
                self.caller, TaskDraft(title="A task", after=after, priority="high"), self.repository
            )
            self.tasks.append(task)
            self.follows[task] = after[0] if after else None

    def _end_by_hand(self):
        editing.complete_task(self.caller, editing.ClaimRef(str(self.random.randint(1, _MOST_TASKS))))

    def _review(self):
        waiting = review.waiting_changes(self.caller)
        under = [self.follows[each.task] for each in waiting if self.follows[each.task] in {w.task for w in waiting}]
        if under and self.random.random() < 0.5:
            review.discard_change(self.caller, under[0])
        elif waiting and self.random.random() < 0.3:  # the others wait, so that work is built on them
            task, roll = self.random.choice(waiting).task, self.random.random()
            if roll < 0.45:
                accept_change(self.caller, task, None)
            elif roll < 0.75:
                review.revise_change(self.caller, task, "Again")
            else:
                review.discard_change(self.caller, task)

    def model(self, actor, request, report, cancel):
        shared = request.workdir / "shared"
        lines = re.sub(r"(?m)^[<=>]{7}.*\n", "", shared.read_text())
        shared.write_text(lines + (f"{request.run}\n" if self.random.random() < 0.4 else ""))
        with (request.workdir / request.env["FLEETLOG_TASK"]).open("a") as own:
            own.write(f"{request.run}\n")
        self.written.append(request.run)
        return super().model(actor, request, report, cancel)

    def calm(self):
        """The operator also releases what is parked, sends back what is held, and accepts the rest."""
        for _ in range(30):
            super().calm()
            tasks, waiting = list_tasks(self.caller), review.waiting_changes(self.caller)
            if not (tasks or waiting):
                return
            for row in (row for row in tasks if row.status == "parked"):
                editing.release_task(self.caller, editing.ClaimRef(row.id))
            for change in waiting:
                with suppress(Refused):
                    if change.hold and "discarded" in change.hold:
                        review.revise_change(self.caller, change.task, "Without it")
                    else:
                        accept_change(self.caller, change.task, None)
