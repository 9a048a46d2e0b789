"""A task's change, and what was kept beside it, as they are shown."""

from datetime import datetime
from typing import Literal

from fleetlog.events.changes import Diffstat, LeftoverWorkKept, TestVerdict
from fleetlog.events.log.protocol import EventLog, read_string, read_strings
from fleetlog.events.money import RowWithCost
from fleetlog.events.quantities import counted
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change

ChangeStatus = Literal["waiting", "held", "revising", "accepted", "discarded", "withdrawn"]
TEST_RESULTS = {"passed": "pass", "failed": "fail", "failed_before": "fail as before", None: "not run"}
_STATUSES: dict[str, ChangeStatus] = {
    "working": "revising",
    "finished": "revising",
    "waiting": "waiting",
    "accepted": "accepted",
    "discarded": "discarded",
    "empty": "withdrawn",  # a revision took all of it back
}


class ChangeRow(RowWithCost, frozen=True, kw_only=True):
    """A change as it is listed, with its texts in place."""

    task: str
    title: str
    status: ChangeStatus
    hold: str | None
    since: datetime
    agent: str
    project: str
    branch: str
    target: str
    base: str
    commit: str
    merged_as: str | None
    files: int
    added: int
    removed: int
    tests: TestVerdict | None
    summary: str | None
    built_on: list[str]
    comments: list[str]

    @property
    def size(self) -> str:
        return describe_diffstat(Diffstat(files=self.files, added=self.added, removed=self.removed))


def describe_diffstat(size: Diffstat) -> str:
    return f"{counted(size.files, 'file')}, +{size.added:,} -{size.removed:,}"


def change_row(log: EventLog, board: Board, change: Change | None) -> ChangeRow | None:
    """Return the row of a change, or None until it has been proposed."""
    if not change or not (proposed := change.proposed):
        return None
    hold = board.changes.hold_of(change) if change.stage == "waiting" else None
    return ChangeRow(
        task=change.task,
        title=read_string(log, change.spec.title),
        status="held" if hold else _STATUSES[change.stage],
        hold=hold,
        since=change.since,
        agent=change.agent,
        project=change.begun.repository,
        branch=change.branch,
        target=change.accepted.target if change.accepted else change.begun.target,
        base=proposed.base,
        commit=proposed.commit,
        merged_as=change.accepted.commit if change.accepted else None,
        files=proposed.size.files,
        added=proposed.size.added,
        removed=proposed.size.removed,
        tests=proposed.tests,
        **change.usage.figures,
        summary=read_string(log, change.summary) if change.summary else None,
        built_on=list(change.built_on),
        comments=read_strings(log, (each.comment for each in change.revisions)),
    )


def describe_kept(log: EventLog, kept: LeftoverWorkKept) -> str:
    """Say where the things went that a task's worktree held beside its branch."""
    sentences = []
    if kept.trash and kept.files:
        files = ", ".join(read_string(log, kept.files).split("\n"))
        sentences.append(f"Files of {kept.task} that no commit has are kept in {kept.trash}: {files}.")
    if kept.branch:
        sentences.append(f"Commits of {kept.task} that were on no branch are kept on {kept.branch}.")
    return " ".join(sentences)
