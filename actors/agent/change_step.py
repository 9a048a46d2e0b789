"""What a run does for a task whose work is reviewed: its worktree before the agent's part, and its change after."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from fleetlog.actors.agent.project_checks import ProjectChecks, WorktreeNotReady
from fleetlog.actors.host.git import tip_of
from fleetlog.actors.host.worktrees.merging import ChangeConflictError, bring_in, combine
from fleetlog.actors.host.worktrees.target_branch import TargetBranch
from fleetlog.actors.host.worktrees.worktree import Worktree, WorktreeImpossible
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.projects import ProjectOptions, ProjectTestReport
from fleetlog.actors.instance.workspaces import BASE_SCRATCH, scratch_worktree
from fleetlog.actors.operations.changes.settling import close, commit_work, merge_message, proposal
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.changes import ChangeAccepted, ChangeBegun, ChangeHandedIn, ChangeProposed
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.changes.review import branch_for
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.runs import Outcome, ReplyNoticeAdded
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkDeliveryAttempted

_SOON_TRIED_AGAIN: tuple[Outcome, ...] = ("interrupted", "suspended", "quota", "login", "overload")


@dataclass
class ChangeTaskContext:
    """One task whose work ends in a change, as its run sees it."""

    instance: Instance
    board: Board  # the agent's own, which goes on changing
    task: str
    agent: str
    project: ProjectOptions
    workspace: Worktree
    target: str
    earlier: ChangeHandedIn | None  # from an attempt that was cut off
    ending: list[Event] = field(default_factory=list)  # commits with the end of the run

    @property
    def handed_in(self) -> Text | None:
        return self.earlier.reply if self.earlier else None

    @property
    def change(self) -> Change | None:
        """The task's change, unless that has been settled meanwhile."""
        change = self.board.changes.open.get(self.task)
        return change if change and change.branch == self.workspace.branch else None

    @property
    def is_completed(self) -> bool:
        """Whether the task has been completed during the run, as by its agent's own tool call."""
        return bool((change := self.change) and change.stage == "finished")

    def prepare(self, consumer: EventConsumer, cause: int) -> tuple[bool, list[str]]:
        """Make the worktree, or take over the one that is there. Return whether it is new, and the files that conflict.

        A change that was proposed before is first merged with what it builds on, as that is now.
        """
        with consumer.lock:
            consumer.folds.catch_up()
            task = self.board.tasks.get(self.task)
            if not task or branch_for(self.board, task) != self.workspace.branch:
                raise Refused(f"{self.task} was ended, or its change was settled, as this run began.")
            change = self.change
            repository = str(self.project.repository)
            below = [each for each in self.board.changes.built_on_by(task.spec) if each.begun.repository == repository]
        if change and (self.earlier or not change.is_stale):
            self.workspace = replace(self.workspace, base=change.begun.base)
            self.workspace.prepare({})
            return False, []
        base = self._foundation(consumer, below)
        conflicts: list[str] = []
        if change:
            conflicts, base = self._update(consumer, change, base)
        begun = ChangeBegun(
            task=self.task,
            branch=self.workspace.branch,
            agent=self.agent,
            repository=repository,
            target=self.target,
            base=base,
            built_on=tuple(each.task for each in below),
        )
        consumer.record([begun], cause)
        if not self.change:
            raise Refused(f"{self.task} was ended as this run began.")
        self.workspace = replace(self.workspace, base=base)
        return not change and self.workspace.prepare({}), conflicts

    def _foundation(self, consumer: EventConsumer, below: list[Change]) -> str:
        """Return the commit to build on: the target's, with the waiting changes of the tasks before this one."""
        tip = TargetBranch(self.project.repository, self.target).heads()[0]
        proposals: list[ChangeProposed] = [each.proposed for each in below if each.proposed]
        if not proposals:
            return tip

        def message(task: str) -> str:
            return merge_message(consumer.log, next(each for each in below if each.task == task))

        with scratch_worktree(
            self.instance, self.project.repository, tip, self.workspace.folder.name + BASE_SCRATCH
        ) as scratch:
            try:
                return combine(scratch, tip, proposals, message)
            except ChangeConflictError:
                pass  # with the target, perhaps, which its own review will settle
            try:
                return combine(scratch, proposals[0].commit, proposals[1:], message)
            except ChangeConflictError as conflict:
                raise WorktreeImpossible(
                    f"The changes that it builds on conflict in {conflict.files}. Accept them, which sends"
                    f" {conflict.task} back to be resolved."
                ) from None

    def _update(self, consumer: EventConsumer, change: Change, onto: str) -> tuple[list[str], str]:
        assert change.proposed
        base = change.proposed.base
        start = base if tip_of(self.project.repository, change.branch) else change.proposed.commit
        replace(self.workspace, base=start).prepare({})
        checkout = self.workspace.checkout
        if checkout.is_merging:
            checkout.abandon_merge()
        checkout.must_be_finished()
        checkout.commit_all("Keep what was edited in the worktree during the review", base)
        found = bring_in(self.workspace, base, onto, merge_message(consumer.log, change))
        self.workspace.update_submodules({})
        return found

    def deliver(self, reply: str, checks: ProjectChecks, record: Callable[[Event], object]) -> WorkDeliveryAttempted:
        """Commit the agent's work and test it. It then waits for review, unless it is empty or merges by itself."""
        delivered = WorkDeliveryAttempted(run=checks.request.run)
        if not (change := self.change):
            return delivered
        checkout = self.workspace.checkout
        try:
            if work := self.earlier:
                checkout.start_over(work.commit)
            else:
                checkout.must_be_finished()
                base, commit = commit_work(self.workspace, change, checks.log)
                work = ChangeHandedIn(
                    task=self.task, branch=change.branch, reply=Text.of(reply), base=base, commit=commit
                )
                record(work)
        except Refused as refusal:
            return replace(delivered, problem=Text.of(str(refusal)))
        if not (proposed := proposal(self.workspace, change, work.base, work.commit)):
            self.ending = close(self.workspace, change, base=work.base, notify=True)
            return delivered
        merged, tests = self._merge_by_itself(change, work, checks)
        tests = tests or checks.judge(work.base)
        self.ending = [replace(proposed, tests=tests.verdict if tests else None, run=checks.request.run)]
        if merged:
            accepted = ChangeAccepted(
                task=self.task, branch=change.branch, target=self.target, commit=merged, tests="passed", automatic=True
            )
            self.ending += [accepted, *close(self.workspace, change, base=merged, notify=True)]
        else:
            self.ending += self.workspace.what_was_kept(self.task)
        return delivered

    def _merge_by_itself(
        self, change: Change, work: ChangeHandedIn, checks: ProjectChecks
    ) -> tuple[str | None, ProjectTestReport | None]:
        """Merge the work if its project is set to and the tests pass. Return the target's commit, and the tests."""
        if not self.project.settings.auto_merge or change.revisions:
            return None, None
        target = TargetBranch(self.project.repository, self.target)
        checkout = self.workspace.checkout
        tests = None
        try:
            if earlier := (*change.built_on, *change.lost):
                raise Refused(f"It builds on {', '.join(earlier)}, which is not accepted")
            with self.workspace.merge_lock(checks.cancel.is_set):
                [tip] = target.heads()
                if conflicts := bring_in(self.workspace, work.base, tip, merge_message(checks.log, change))[0]:
                    raise Refused(f"It conflicts with {self.target} in {conflicts[0]}")
                commit = checkout.head_commit
                if not (tests := checks.judge(tip)) or tests.verdict != "passed":
                    raise Refused("Its tests do not pass" if tests else "No test command was found")
                target.advance(commit)
                return commit, tests
        except Refused as refusal:
            checkout.reset(work.commit)
            if checks.cancel.reason or isinstance(refusal, WorktreeNotReady):
                raise
            text = f"{str(refusal).rstrip('.')}, so it is not merged by itself, and waits for review."
            checks.report(ReplyNoticeAdded(run=checks.request.run, text=Text.of(text)))
            return None, tests

    def clean_up(self, outcome: Outcome) -> list[Event]:
        """Return the events of the run's end. An untouched worktree goes, so that the next try starts afresh."""
        change = self.change
        if self.ending or not change or change.proposed or outcome in _SOON_TRIED_AGAIN:
            return self.ending
        if not self.workspace.folder.exists() or self.workspace.checkout.is_untouched(change.begun.base):
            return close(self.workspace, change, base=change.begun.base)
        return []
