"""Change events. A change is what a task did in its worktree, which waits on a branch until someone reviews it."""

from typing import Literal

from msgspec import Struct

from fleetlog.events.text import Text
from fleetlog.events.workflows import BoardEvent

# "failed_before" means that the tests fail, and that no failure is known to be new.
TestVerdict = Literal["passed", "failed", "failed_before"]


class Diffstat(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The size of a diff, in files and lines."""

    files: int = 0
    added: int = 0
    removed: int = 0


class ChangeEvent(BoardEvent, frozen=True):
    """The base of events about one task's change."""

    task: str
    branch: str  # a repeating task has one change after another, each with its own branch


class ChangeBegun(ChangeEvent, frozen=True, kw_only=True, tag="change.begun"):
    """The start of work on a change, or of its next revision."""

    agent: str
    repository: str
    target: str  # the operator's branch that it is meant for
    base: str  # the commit that its diff counts from
    built_on: tuple[str, ...] = ()  # the tasks whose waiting changes the base contains, in order


class ChangeHandedIn(ChangeEvent, frozen=True, kw_only=True, tag="change.handed_in"):
    """An agent's final reply and commit, before the tests. After a crash, work goes on from here with no model."""

    reply: Text
    base: str
    commit: str


class ChangeProposed(ChangeEvent, frozen=True, kw_only=True, tag="change.proposed"):
    """A finished change, which now waits for review."""

    base: str
    commit: str
    size: Diffstat
    tests: TestVerdict | None = None  # None where none were run
    run: str | None = None  # None where the task was ended by hand


class ChangeAccepted(ChangeEvent, frozen=True, kw_only=True, tag="change.accepted"):
    """The merge of a change into its target branch."""

    target: str
    commit: str  # the target's tip afterwards
    tests: TestVerdict | None = None
    along_with: str | None = None  # the task whose change was built on this one, and brought it along
    automatic: bool = False


class ChangeSentBack(ChangeEvent, frozen=True, kw_only=True, tag="change.sent_back"):
    """A request for a revision, which reopens the task."""

    comment: Text
    conflict_with: str | None = None  # a branch, where the comment is Fleetlog's own about a merge conflict


class ChangeDiscarded(ChangeEvent, frozen=True, kw_only=True, tag="change.discarded"):
    """The rejection of a change. Its branch stays."""


class ChangeClosed(ChangeEvent, frozen=True, kw_only=True, tag="change.closed"):
    """The removal of the worktree of a change that was accepted or discarded, or that turned out to be empty."""


class LeftoverWorkKept(BoardEvent, frozen=True, kw_only=True, tag="work.kept"):
    """Where the things went that a worktree held beside its branch."""

    task: str
    repository: str
    trash: str | None = None  # the folder that has the files
    files: Text | None = None  # the first of them, one a line
    branch: str | None = None  # that has the commits which were on no other
    notify: bool = False
