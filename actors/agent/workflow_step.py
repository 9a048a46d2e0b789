"""What a run does for a workflow, around the agent's own part: its worktree before, and the merge or score after."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from fleetlog.actors.agent.project_checks import check
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest, RunResult
from fleetlog.actors.host.checkout import Checkout
from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.host.mainline import TargetBranch
from fleetlog.actors.host.worktrees import Workspace
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.workspaces import mainline_of, worktree_in
from fleetlog.actors.operations.workflows.changelog import write_changelog
from fleetlog.actors.operations.workflows.drafts import items_in_answer
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import Log, string, strings
from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.rules.tasks.workflow_state import ProjectConfig
from fleetlog.events.runs import RunStep
from fleetlog.events.tasks import TaskSpec, WorkflowRole
from fleetlog.events.text import Text, brief
from fleetlog.events.workflows import Check, CheckFinished, FarmScore, WorkDelivered, WorkMerged

_POLL_S = 0.02
_MERGE_TRIES = 3


@dataclass(frozen=True)
class WorkflowStep:
    task: str
    spec: TaskSpec
    role: WorkflowRole
    workspace: Workspace
    mainline: TargetBranch | None
    project: ProjectConfig
    scores: bool
    handed_in: Text | None  # by an attempt that was cut off
    shipped: tuple[Text, ...]  # the titles that go into the changelog

    @classmethod
    def of(cls, instance: Instance, board: Board, task: Task) -> Self | None:
        """None for a task that gets no worktree."""
        if not (role := task.spec.role) or not (workflow := board.workflows.of(task.spec)) or not workflow.begun.branch:
            return None
        begun, cycle = workflow.begun, board.workflows.open.get(role.about or "") if role.kind == "ship" else None
        return cls(
            task=task.id,
            spec=task.spec,
            role=role,
            workspace=worktree_in(instance, begun.project, workflow.branch_of(task.id), begun.base or "HEAD"),
            mainline=(mainline_of(cycle) if cycle else None) or mainline_of(workflow),
            project=board.workflows.project(begun.project),
            scores=begun.farming.scores,
            handed_in=workflow.members[task.id].handed_in,
            shipped=tuple(member.spec.title for member in cycle.builds.values() if member.done) if cycle else (),
        )

    @property
    def keeps_work(self) -> bool:
        return self.role.kind in ("build", "try", "ship")

    @property
    def _checkout(self) -> Checkout:
        return Checkout(Path(self.spec.project), self.workspace.folder, self.workspace.branch)

    def prepare(self) -> None:
        with self.workspace.turn():
            base = self.mainline.heads()[0] if self.mainline else self.workspace.base
        replace(self.workspace, base=base).prepare({})
        self._checkout.unlock()
        if self.role.kind in ("verify", "ship") and not self.handed_in:
            self._checkout.reset(base)

    def ship(self, log: Log, today: date) -> RunResult:
        version = string(log, self.spec.notes) if self.spec.notes else None
        return RunResult(
            outcome="ok", reply=write_changelog(self.workspace.folder, version, today, strings(log, self.shipped))
        )

    def deliver(
        self,
        hand_in: Callable[[], str],
        log: Log,
        request: RunRequest,
        report: Callable[[RunStep], None],
        cancel: CancelToken,
    ) -> WorkDelivered:
        """`hand_in` records that the agent's part is over, and gives its reply."""

        def checked(name: Check) -> CheckFinished | None:
            if found := check(name, getattr(self.project, name), Path(self.spec.project), log, request, cancel):
                report(found)
                self._checkout.reset()
            return found

        nothing, title = WorkDelivered(run=request.run), brief(string(log, self.spec.title), 200).replace("\0", "")
        try:
            if self.keeps_work:
                self._commit(f"{title}\n\nTask: {self.task}")
            reply = hand_in()
            if self.role.kind == "plan":
                return replace(nothing, planned=tuple(items_in_answer(reply, ())))
            if self.role.kind == "try":
                return replace(nothing, score=self._score(checked))
            if not self.keeps_work:
                return nothing
            with self._merging(cancel):
                return self._merge(nothing, f"Merge {self.role.tree or self.task}: {title}", checked)
        except Refused as refusal:
            if cancel.reason:
                raise
            return replace(nothing, problem=Text.of(str(refusal)))

    def _commit(self, message: str) -> None:
        """Once work is handed in, whatever else lies in the worktree was left by a merge or by the tests."""
        checkout = self._checkout
        if self.handed_in:
            checkout.reset()
        elif self.role.kind != "try" or checkout.commits_beyond(self.workspace.base):
            checkout.commit_all(message)
            checkout.reset()

    def _score(self, checked: Callable[[Check], CheckFinished | None]) -> FarmScore:
        if not (score := self._checkout.measure(self.workspace.base)).files or not self.scores:
            return score
        tests, lint = checked("test"), checked("lint")
        return replace(score, tests=tests.passed if tests else None, lint=lint.passed if lint else None)

    def _merge(
        self, found: WorkDelivered, message: str, checked: Callable[[Check], CheckFinished | None]
    ) -> WorkDelivered:
        """The tests run on the very commit that the branch then gets."""
        assert self.mainline
        checkout = self._checkout
        for _ in range(_MERGE_TRIES):
            heads, base = self.mainline.heads(), self.mainline.abandoned_base(checkout.head)
            if not checkout.commits_beyond(*heads, *filter(None, [base])):
                return found
            if conflicts := self._take_in(heads, base, message):
                return replace(found, conflicts=tuple(conflicts))
            commit, tests = checkout.head, checked("test") if self.role.kind == "build" else None
            if tests and not tests.passed:
                checkout.reset(commit)
                raise Refused(
                    f"The tests failed, so the work is not merged. `{tests.command.said}` said:\n{tests.output.said}"
                )
            if self.mainline.heads() == heads:  # else the operator committed meanwhile
                break
        with self.workspace.turn():
            branch = self.mainline.advance(commit)
        where = {"before": heads[0], "commit": commit, "branch": branch}
        return replace(
            found, merged=WorkMerged(workflow=self.role.workflow, task=self.task, tested=bool(tests), **where)
        )

    def _take_in(self, heads: list[str], abandoned: str | None, message: str) -> list[str]:
        """Returns the conflicts. A plain merge would bring back the commits that the operator has abandoned."""
        conflicts = self._checkout.transplant(abandoned, heads[0], message) if abandoned else []
        for head in heads:
            conflicts = conflicts or self._checkout.merge(head, message)
        return conflicts

    @contextmanager
    def _merging(self, cancel: CancelToken) -> Iterator[None]:
        """One at a time in a project, in a wait that can be stopped."""
        file = self.workspace.folder.with_name(f".merge-{Path(self.spec.project).stat().st_ino}")
        with file.open("ab") as lock:
            while not try_lock(lock):
                if cancel.reason:
                    raise Refused(cancel.reason[1])
                time.sleep(_POLL_S)
            yield

    def clear_up(self, result: RunResult, delivered: WorkDelivered | None, *, is_wanted: bool) -> None:
        """A worktree stays only while its task may go on in it, and a branch only while it has work of its own."""
        is_delivered = delivered is not None and not (delivered.problem or delivered.conflicts)
        if not self.keeps_work or (is_delivered and self.role.kind != "try"):
            self.workspace.discard()
        elif self.role.kind == "try" and is_delivered and delivered and delivered.score and delivered.score.commits:
            # A crash before the run's end is recorded finds the branch, and scores it again.
            self.workspace.discard(keeps_branch=True)
        elif not is_wanted or (self.role.kind == "try" and result.outcome not in ("interrupted", "quota", "login")):
            self.workspace.remove()
