"""What a run does for a workflow, around the agent's own part: its worktree before, and the merge or score after."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from fleetlog.actors.agent.project_checks import run_check
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest, RunResult
from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.host.worktrees.checkout import TaskCheckout
from fleetlog.actors.host.worktrees.target_branch import TargetBranch
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.workspaces import target_branch_of, worktree_in
from fleetlog.actors.operations.workflows.changelog import write_changelog
from fleetlog.actors.operations.workflows.drafts import items_in_answer
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import EventLog, read_string, read_strings
from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.rules.tasks.workflow_state import WorkflowProjectState
from fleetlog.events.runs import RunStepEvent
from fleetlog.events.tasks import TaskSpec, WorkflowRole
from fleetlog.events.text import Text, excerpt
from fleetlog.events.workflows import BranchScore, Check, ProjectCheckFinished, WorkDeliveryAttempted, WorkMerged

_POLL_S = 0.02
_MERGE_TRIES = 3


@dataclass(frozen=True)
class WorkflowTaskContext:
    """One task of a workflow, as its run sees it: its worktree, its merge and its score."""

    task: str
    spec: TaskSpec
    role: WorkflowRole
    workspace: Worktree
    target: TargetBranch | None
    project: WorkflowProjectState
    scores: bool
    handed_in: Text | None  # by an attempt that was cut off
    shipped: tuple[Text, ...]  # the titles that go into the changelog

    @classmethod
    def of(cls, instance: Instance, board: Board, task: Task) -> Self | None:
        """Return the step of a task, or None for a task that gets no worktree."""
        if not (role := task.spec.role) or not (workflow := board.workflows.of(task.spec)) or not workflow.begun.branch:
            return None
        begun = workflow.begun
        cycle = board.workflows.open.get(role.about or "") if role.kind == "ship" else None
        return cls(
            task=task.id,
            spec=task.spec,
            role=role,
            workspace=worktree_in(instance, begun.project, workflow.branch_of(task.id), begun.base or "HEAD"),
            target=(target_branch_of(cycle) if cycle else None) or target_branch_of(workflow),
            project=board.workflows.project(begun.project),
            scores=begun.farming.scores,
            handed_in=workflow.members[task.id].handed_in,
            shipped=tuple(member.spec.title for member in cycle.builds.values() if member.done) if cycle else (),
        )

    @property
    def keeps_work(self) -> bool:
        return self.role.kind in ("build", "try", "ship")

    @property
    def _checkout(self) -> TaskCheckout:
        return TaskCheckout(Path(self.spec.project), self.workspace.folder, self.workspace.branch)

    def prepare(self) -> None:
        """Create the worktree, or take over the one that an earlier attempt left."""
        with self.workspace.lock():
            base = self.target.heads()[0] if self.target else self.workspace.base
        replace(self.workspace, base=base).prepare({})
        self._checkout.unlock()
        if self.role.kind in ("verify", "ship") and not self.handed_in:
            self._checkout.reset(base)

    def ship(self, log: EventLog, today: date) -> RunResult:
        """Write the changelog of a release. This takes the place of a model's run."""
        version = read_string(log, self.spec.notes) if self.spec.notes else None
        reply = write_changelog(self.workspace.folder, version, today, read_strings(log, self.shipped))
        return RunResult(outcome="ok", reply=reply)

    def deliver(
        self,
        hand_in: Callable[[], str],
        log: EventLog,
        request: RunRequest,
        report: Callable[[RunStepEvent], None],
        cancel: CancelToken,
    ) -> WorkDeliveryAttempted:
        """Commit the agent's work, and then merge it, score it or read its plan, as the step's role asks.

        `hand_in` records that the agent's part is over, and returns its reply.
        """

        def run_and_report(name: Check) -> ProjectCheckFinished | None:
            if found := run_check(name, getattr(self.project, name), Path(self.spec.project), log, request, cancel):
                report(found)
                self._checkout.reset()
            return found

        delivered = WorkDeliveryAttempted(run=request.run)
        title = excerpt(read_string(log, self.spec.title), 200).replace("\0", "")
        try:
            if self.keeps_work:
                self._commit(f"{title}\n\nTask: {self.task}")
            reply = hand_in()
            if self.role.kind == "plan":
                return replace(delivered, planned=tuple(items_in_answer(reply, ())))
            if self.role.kind == "try":
                return replace(delivered, score=self._score(run_and_report))
            if not self.keeps_work:
                return delivered
            with self._merge_lock(cancel):
                return self._merge(delivered, f"Merge {self.role.tree or self.task}: {title}", run_and_report)
        except Refused as refusal:
            if cancel.reason:
                raise
            return replace(delivered, problem=Text.of(str(refusal)))

    def _commit(self, message: str) -> None:
        """Commit what the agent left.

        If the work was handed in before, reset instead: whatever else lies in the worktree then came from a merge or
        from the tests.
        """
        checkout = self._checkout
        if self.handed_in:
            checkout.reset()
        elif self.role.kind != "try" or checkout.commits_beyond(self.workspace.base):
            checkout.commit_all(message)
            checkout.reset()

    def _score(self, run_and_report: Callable[[Check], ProjectCheckFinished | None]) -> BranchScore:
        score = self._checkout.measure(self.workspace.base)
        if not score.files or not self.scores:
            return score
        tests, lint = run_and_report("test"), run_and_report("lint")
        return replace(score, tests=tests.passed if tests else None, lint=lint.passed if lint else None)

    def _merge(
        self,
        delivered: WorkDeliveryAttempted,
        message: str,
        run_and_report: Callable[[Check], ProjectCheckFinished | None],
    ) -> WorkDeliveryAttempted:
        """Merge the work into the target branch. The tests run on the very commit that the branch then gets."""
        assert self.target
        checkout = self._checkout
        for _ in range(_MERGE_TRIES):
            heads = self.target.heads()
            base = self.target.abandoned_base(checkout.head_commit)
            if not checkout.commits_beyond(*heads, *filter(None, [base])):
                return delivered
            if conflicts := self._merge_target_in(heads, base, message):
                return replace(delivered, conflicts=tuple(conflicts))
            commit = checkout.head_commit
            tests = run_and_report("test") if self.role.kind == "build" else None
            if tests and not tests.passed:
                checkout.reset(commit)
                command, output = tests.command.content, tests.output.content
                raise Refused(f"The tests failed, so the work is not merged. `{command}` said:\n{output}")
            if self.target.heads() == heads:  # else the operator committed meanwhile
                break
        with self.workspace.lock():
            branch = self.target.advance(commit)
        merged = WorkMerged(
            workflow=self.role.workflow,
            task=self.task,
            tested=bool(tests),
            before=heads[0],
            commit=commit,
            branch=branch,
        )
        return replace(delivered, merged=merged)

    def _merge_target_in(self, heads: list[str], abandoned: str | None, message: str) -> list[str]:
        """Bring the target's commits into the worktree, and return the conflicts.

        Work on an `abandoned` base is transplanted, since a plain merge would bring back commits that the operator has
        dropped.
        """
        conflicts = self._checkout.transplant(abandoned, heads[0], message) if abandoned else []
        for commit in heads:
            conflicts = conflicts or self._checkout.merge(commit, message)
        return conflicts

    @contextmanager
    def _merge_lock(self, cancel: CancelToken) -> Iterator[None]:
        """Hold the project's merge lock. A run that is cancelled stops waiting for it."""
        file = self.workspace.folder.with_name(f".merge-{Path(self.spec.project).stat().st_ino}")
        with file.open("ab") as lock:
            while not try_lock(lock):
                if cancel.reason:
                    raise Refused(cancel.reason[1])
                time.sleep(_POLL_S)
            yield

    def clean_up(self, result: RunResult, delivered: WorkDeliveryAttempted | None, *, is_wanted: bool) -> None:
        """Remove the worktree unless its task may go on in it, and the branch unless it has work of its own."""
        is_delivered = delivered is not None and not (delivered.problem or delivered.conflicts)
        if not self.keeps_work or (is_delivered and self.role.kind != "try"):
            self.workspace.discard()
        elif self.role.kind == "try" and is_delivered and delivered and delivered.score and delivered.score.commits:
            # A crash before the run's end is recorded finds the branch, and scores it again.
            self.workspace.discard(keeps_branch=True)
        elif not is_wanted or (self.role.kind == "try" and result.outcome not in ("interrupted", "quota", "login")):
            self.workspace.remove()
