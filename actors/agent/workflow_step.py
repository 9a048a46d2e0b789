"""What a run does for a workflow, around the agent's own part: its worktree before, and the merge or score after."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Self

from msgspec.structs import replace

from fleetlog.actors.agent.project_checks import ProjectChecks
from fleetlog.actors.agent.runners.protocol import RunResult
from fleetlog.actors.host.worktrees.checkout import TaskCheckout
from fleetlog.actors.host.worktrees.target_branch import TargetBranch
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.workspaces import target_branch_of, worktree_in
from fleetlog.actors.operations.changes.settling import commit_subject
from fleetlog.actors.operations.workflows.changelog import write_changelog
from fleetlog.actors.operations.workflows.drafts import items_in_answer
from fleetlog.events.changes import LeftoverWorkKept
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import EventLog, read_string, read_strings
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TaskSpec, WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import BranchScore, WorkDeliveryAttempted, WorkMerged

_MERGE_TRIES = 3


@dataclass(frozen=True)
class WorkflowTaskContext:
    """One task of a workflow, as its run sees it: its worktree, its merge and its score."""

    task: str
    spec: TaskSpec
    role: WorkflowRole
    workspace: Worktree
    target: TargetBranch | None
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
            scores=begun.farming.scores,
            handed_in=workflow.members[task.id].handed_in,
            shipped=tuple(member.spec.title for member in cycle.builds.values() if member.done) if cycle else (),
        )

    @property
    def keeps_work(self) -> bool:
        return self.role.kind in ("build", "try", "ship")

    @property
    def is_tested(self) -> bool:
        return self.role.kind == "build" or (self.role.kind == "try" and self.scores)

    @property
    def _checkout(self) -> TaskCheckout:
        return self.workspace.checkout

    def _base(self) -> str:
        return self.target.heads()[0] if self.target else self.workspace.base

    def prepare(self) -> bool:
        """Create the worktree, or take over the one that an earlier attempt left. Return whether it is new."""
        with self.workspace.lock():
            workspace = replace(self.workspace, base=self._base())
        is_new = workspace.prepare({})
        if self.role.kind in ("verify", "ship") and not (is_new or self.handed_in):
            workspace.checkout.return_to_branch(workspace.base)
            workspace.checkout.abandon_merge()
            workspace.checkout.start_over(workspace.base)
        return is_new

    def ship(self, log: EventLog, today: date) -> RunResult:
        """Write the changelog of a release. This takes the place of a model's run."""
        version = read_string(log, self.spec.notes) if self.spec.notes else None
        reply = write_changelog(self.workspace.folder, version, today, read_strings(log, self.shipped))
        return RunResult(outcome="ok", reply=reply)

    def deliver(self, hand_in: Callable[[], str], checks: ProjectChecks) -> WorkDeliveryAttempted:
        """Commit the agent's work, and then merge it, score it or read its plan, as the step's role asks.

        `hand_in` records that the agent's part is over, and returns its reply.
        """
        delivered = WorkDeliveryAttempted(run=checks.request.run)
        title = commit_subject(checks.log, self.spec)
        try:
            if self.keeps_work:
                self._commit(f"{title}\n\nTask: {self.task}")
            reply = hand_in()
            if self.role.kind == "plan":
                return replace(delivered, planned=tuple(items_in_answer(reply, ())))
            if self.role.kind == "try":
                return replace(delivered, score=self._score(checks))
            if not self.keeps_work:
                return delivered
            with self.workspace.merge_lock(checks.cancel.is_set):
                return self._merge(delivered, f"Merge {self.role.tree or self.task}: {title}", checks)
        except Refused as refusal:
            if checks.cancel.reason:
                raise
            return replace(delivered, problem=Text.of(str(refusal)))

    def _commit(self, message: str) -> None:
        """Commit what the agent left.

        If the work was handed in before, reset instead: whatever else lies in the worktree then came from a merge or
        from the tests.
        """
        checkout = self._checkout
        if self.handed_in:
            checkout.start_over()
            return
        checkout.must_be_finished()
        checkout.return_to_branch(base := self._base())
        if self.role.kind != "try" or checkout.commits_beyond(base):
            checkout.commit_all(message, base)

    def _score(self, checks: ProjectChecks) -> BranchScore:
        base = self.workspace.base
        size = self._checkout.measure(base)
        commits = self._checkout.commits_beyond(base)
        score = BranchScore(commits=commits, added=size.added, removed=size.removed, files=size.files)
        if not score.files or not self.scores:
            return score
        verdict = tests.verdict if (tests := checks.judge(base)) else None
        lint = checks.run("lint")
        passed = {"passed": True, "failed": False}.get(verdict or "")
        return replace(
            score, tests=passed, failed_before=verdict == "failed_before", lint=lint.passed if lint else None
        )

    def _merge(self, delivered: WorkDeliveryAttempted, message: str, checks: ProjectChecks) -> WorkDeliveryAttempted:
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
            tests = checks.judge(heads[0]) if self.is_tested else None
            if tests and tests.verdict == "failed":
                raise Refused(f"The tests failed, so the work is not merged. `{tests.command}` said:\n{tests.output}")
            if self.target.heads() == heads:  # else the operator committed meanwhile
                break
        with self.workspace.lock():
            branch = self.target.advance(commit)
        merged = WorkMerged(
            workflow=self.role.workflow,
            task=self.task,
            tested=bool(tests and tests.verdict == "passed"),
            failed_before=bool(tests and tests.verdict == "failed_before"),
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

    def clean_up(
        self, result: RunResult, delivered: WorkDeliveryAttempted | None, *, is_wanted: bool
    ) -> list[LeftoverWorkKept]:
        """Remove the worktree unless its task may go on in it, and return the event that says what was kept of it."""
        is_delivered = delivered is not None and not (delivered.problem or delivered.conflicts)
        is_given_up = self.role.kind == "try" and result.outcome not in ("interrupted", "suspended", "quota", "login")
        if self.keeps_work and is_wanted and not (is_delivered or is_given_up):
            return []
        # A farm's branch stays if it has a commit. A crash before the run's end is recorded then scores it again.
        workspace = replace(self.workspace, base=self._base())
        workspace.remove(self.spec.files, commits=self.keeps_work and not is_delivered)
        return workspace.what_was_kept(self.task)
