"""Accepting a change: its merge is made and tested apart from the operator's checkout, and then their branch moves."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import current_branch, git, is_ancestor, printable, tip_of
from fleetlog.actors.host.worktrees.merging import ChangeConflictError, combine
from fleetlog.actors.host.worktrees.target_branch import TargetBranch
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.projects import ProjectOptions, ProjectTestReport
from fleetlog.actors.instance.workspaces import MERGE_SCRATCH, scratch_worktree, worktree_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.review import holding_worktree, open_change
from fleetlog.actors.operations.changes.settling import merge_message, settle_all
from fleetlog.actors.operations.tasks.change_rows import TEST_RESULTS
from fleetlog.events.changes import ChangeProposed, TestVerdict
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.changes import review
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.text import Text, first_few

# Tests a worktree's commit against a base, in the sandbox of the agent that is named.
# It calls its last argument first, unless there are no tests.
MergeTester = Callable[[Caller, str, ProjectOptions, Worktree, str, Callable[[], None]], ProjectTestReport | None]
_TRIES = 3


class MergeTestsFailed(Refused):
    """A refusal of a change whose merge fails the tests, with their output."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class AcceptedMerge(Struct, frozen=True, kw_only=True):
    """What accepting a change did."""

    task: str
    along: list[str]  # the changes that it builds on, which were accepted with it
    target: str
    commit: str
    is_checked_out: bool
    tests: TestVerdict | None
    moves_submodules: bool

    @property
    def sentence(self) -> str:
        along = f", with {', '.join(self.along)}," if self.along else ""
        place = self.target if self.is_checked_out else f"{self.target}, which is not checked out,"
        return f"{self.task} is accepted{along} into {place} as {self.commit[:10]}. Tests: {TEST_RESULTS[self.tests]}."

    @property
    def advice(self) -> str | None:
        if self.moves_submodules and self.is_checked_out:
            return "It changes a submodule. `git submodule update --recursive` brings your checkout up to it."
        return None


def accept_change(
    caller: Caller,
    typed: str,
    tester: MergeTester | None,
    into: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> AcceptedMerge:
    """Merge a change, with those that it builds on, into its target or the branch `into`. No `tester` skips the tests.

    A conflict sends the change back to its agent, and raises Refused like any other obstacle.
    """
    caller.must_be_owner("accept a change")
    settle_all(caller)
    folds = StateTracker(caller.log)
    board = folds.add(Board())
    change = open_change(caller, board, typed)
    with ExitStack() as held:
        for proposal in review.to_accept(board, change, caller.now()):
            held.enter_context(holding_worktree(caller, board.changes.open[proposal.task]))
        folds.catch_up()
        proposals = review.to_accept(board, open_change(caller, board, typed), caller.now())
        along = [each.task for each in proposals[:-1]]
        if along:
            progress(f"{change.task} builds on {', '.join(along)}, which comes along.")
        target = _target(change, into)
        held.enter_context(worktree_of(caller.instance, change).merge_lock())
        try:
            [before] = target.heads()
            commit, tests = _ChangeMerge(caller, board, proposals, target, tester, progress).land()
        except ChangeConflictError as conflict:
            raise _sent_back(caller, folds, board, conflict, target) from None
        folds.decide(lambda: review.accept(proposals, target.target, commit, tests), caller.by)
    settle_all(caller)
    return AcceptedMerge(
        task=change.task,
        along=along,
        target=target.target,
        commit=commit,
        is_checked_out=current_branch(target.repository) == target.target,
        tests=tests,
        moves_submodules=" 160000 " in git(target.repository, "diff-tree", "-r", before, commit),
    )


def _target(change: Change, into: str | None) -> TargetBranch:
    repository = Path(change.begun.repository)
    name = into or change.begun.target
    if not (repository / ".git").exists():
        raise Refused(
            f"The repository {repository} is gone. Put it back, or run `fleetlog task discard {change.task}`."
        )
    if not tip_of(repository, name):
        raise Refused(
            f"{repository} has no branch {name[:100]}. Make it, or name another with"
            f" `fleetlog task accept {change.task} --into BRANCH`."
        )
    return TargetBranch(repository, name)


def _sent_back(
    caller: Caller, folds: StateTracker, board: Board, conflict: ChangeConflictError, target: TargetBranch
) -> Refused:
    change = board.changes.open[conflict.task]
    problem = f"conflicts with {target.target} in {conflict.files}"
    if target.target != change.begun.target and tip_of(target.repository, change.begun.target):
        return Refused(
            f"{change.task} {problem}. Merge {change.branch} by hand, or accept it into {change.begun.target}."
        )
    comment = Text.of(f"Your work {problem}. Resolve that, and keep the work of both sides.")
    folds.decide(lambda: review.send_back(board, change, comment, caller.now(), conflict_with=target.target), caller.by)
    return Refused(
        f"{change.task} {problem}, so nothing was merged. It has gone back to {change.agent}, and"
        " `fleetlog review` lists it again once that is resolved."
    )


@dataclass(frozen=True)
class _ChangeMerge:
    """The merge of some proposals into a branch."""

    caller: Caller
    board: Board
    proposals: list[ChangeProposed]
    target: TargetBranch
    tester: MergeTester | None
    progress: Callable[[str], None]

    def land(self) -> tuple[str, TestVerdict | None]:
        """Return the target's new commit, and what the tests said of it. Raises ChangeConflictError and Refused."""
        name = self.proposals[-1].branch.rpartition("/")[2]
        for _ in range(_TRIES):
            [tip] = self.target.heads()
            self._must_be_as_reviewed(tip)
            with scratch_worktree(self.caller.instance, self.target.repository, tip, name + MERGE_SCRATCH) as scratch:
                commit = combine(scratch, tip, self.proposals, self._message)
                if commit == tip:
                    return commit, None
                self._retrying(lambda commit=commit: self.target.must_be_able_to_take(commit))  # type: ignore[misc]
                tests = self._test(scratch, commit, tip)
                if self.target.heads() == [tip]:  # else the operator has committed meanwhile
                    self._retrying(lambda commit=commit: self.target.advance(commit))  # type: ignore[misc]
                    return commit, tests
        raise Refused(f"{self.target.target} kept moving while the tests ran. Try again.")

    def _retrying(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Refused as refusal:
            raise Refused(f"{str(refusal).rstrip('.')}. Then accept {self.proposals[-1].task} again.") from None

    def _message(self, task: str) -> str:
        return merge_message(self.caller.log, self.board.changes.open[task])

    def _must_be_as_reviewed(self, tip: str) -> None:
        repository = self.target.repository
        for each in self.proposals:
            found = tip_of(repository, each.branch)
            if is_ancestor(repository, found or each.commit, tip) and is_ancestor(repository, each.commit, tip):
                continue
            if not found:
                raise Refused(
                    f"The branch {each.branch} was deleted. `git branch {each.branch} {each.commit[:12]}` in"
                    f" {repository} puts it back, and `fleetlog task discard {each.task}` drops the change."
                )
            if found != each.commit:
                raise Refused(
                    f"{each.branch} has moved since {each.task} was proposed, so it is not what `task diff` shows."
                    f" Merge it by hand and accept it again, or let `fleetlog task revise {each.task} TEXT` take it in."
                )
            self._must_have_no_edits(each.task)

    def _must_have_no_edits(self, task: str) -> None:
        worktree = worktree_of(self.caller.instance, self.board.changes.open[task])
        edited: list[str] = []
        with suppress(Refused):  # it is broken, and goes to the trash
            edited = worktree.checkout.edited_files() if (worktree.folder / ".git").exists() else []
        if edited:
            raise Refused(
                f"{printable(first_few(edited))} was edited in {worktree.folder} since {task} was proposed."
                f" `fleetlog task revise {task} TEXT` takes that in, and `git restore` there drops it."
            )

    def _test(self, scratch: Worktree, commit: str, tip: str) -> TestVerdict | None:
        if not self.tester:
            return None
        caller = self.caller
        change = self.board.changes.open[self.proposals[-1].task]
        folder = Path(change.spec.project)
        inner = folder if folder.is_relative_to(self.target.repository) else None
        project = ProjectOptions.of(caller.instance, caller.settings, self.board, self.target.repository, inner)
        scratch.prepare({})
        scratch.checkout.reset(commit)
        announce = partial(self.progress, f"Testing the merge into {self.target.target}.")
        report = self.tester(caller, change.agent, project, scratch, tip, announce)
        if report and report.verdict == "failed":
            raise MergeTestsFailed(
                f"`{report.command}` fails on the merge, so {change.task} still waits. Send it back with"
                f" `fleetlog task revise {change.task} TEXT`, or accept it with --no-test.",
                caller.log.masker.mask(report.output),
            )
        return report.verdict if report else None
