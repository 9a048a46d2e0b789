"""From a line to the run that wrote it, and from there to who asked for it, its review and its cost.

A commit's id does not survive a rebase or a squash, so a line is found by its text and its neighbours in the runs'
diffs. Git says which names the file has had, and which lines are older than a run.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import NO_LOCKS, git_bytes, printable, without_repository_filters
from fleetlog.actors.host.patches import FilePatch, LineFinder, parse_diff, unquoted
from fleetlog.actors.host.sandbox.path_policy import open_regular_file
from fleetlog.actors.host.worktrees.secret_files import is_secret_file
from fleetlog.actors.instance.projects import checkout_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.blamed_edits import BlamedRun, OwnEdit, describe_edit, own_edits
from fleetlog.actors.operations.changes.undoing import undone_runs, undos_in
from fleetlog.actors.operations.runs.receipts import RunReceipt, receipt, usage_of
from fleetlog.actors.operations.tasks.change_rows import change_row
from fleetlog.actors.operations.tasks.history import find_workflow, settled_changes, task_named
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.messages import MessageReceived
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.change_state import Change
from fleetlog.events.runs import RunDiffRecorded

_MOST_BYTES = 4 * 2**20
_COMMIT_TIME_SLACK_S = 2
# Work that was not accepted counts only where the file has this much of it, as after a cherry-pick.
_SHARE_OF_UNMERGED = 0.8


class BlamedLine(Struct, frozen=True, kw_only=True):
    """One line of a file, with the run that wrote it, if one did."""

    line: int
    text: str
    run: str | None
    commit: str | None  # None until it is committed
    author: str | None  # of that commit


class FileBlame(Struct, frozen=True):
    """The answer to `blame`."""

    file: str
    lines: list[BlamedLine]
    runs: dict[str, BlamedRun]
    notes: list[str]


class _LineCommit(Struct, frozen=True):
    commit: str
    author: str
    time: int


class _Candidate(Struct, frozen=True):
    found: RunReceipt | OwnEdit
    time: datetime
    lines: set[int]
    share: float  # of the lines that it added


def blame(caller: Caller, typed: str, cwd: Path | None) -> FileBlame:
    """Say which run wrote each line of FILE, FILE:LINE or FILE:FIRST-LAST."""
    own = receipt(caller, caller.principal.run or "-") if caller.principal.agent else None
    file, span = _parse(typed, Path(own.started.workdir) if own else cwd or Path("/"))
    top = checkout_of(caller.instance, Path(own.started.workdir) if own else file.parent)
    is_closed = own and any(
        file.is_relative_to(each) and not top.is_relative_to(each) for each in caller.instance.protected_paths
    )
    if is_closed or not file.is_relative_to(top):
        raise Refused(f"{typed[:200]} is outside your project. Name a file in your work directory.")
    if caller.principal.person and not cwd:  # a client elsewhere may learn of the runs' files, and of no others
        _must_have_been_worked_on(caller, top, file)
    lines = _lines_of(caller, file)
    if span and not 1 <= span[0] <= min(span[1], len(lines)):
        raise Refused(
            f"{file.name} has {len(lines):,} lines, counted from 1. Name one of them, or a range such as 3-9."
        )
    commits, names = _git_blame(top, file)
    board = fold(caller.log, Board())
    notes: list[str] = []
    places = _places(own, top)
    candidates = list(_candidates(caller, places, names, lines, commits, notes))
    receipts = [each.found for each in candidates if isinstance(each.found, RunReceipt)]
    branches = [worktree.branch for each in receipts if (worktree := each.worktree)]
    changes = settled_changes(caller, board, branches) | {each.branch: each for each in board.changes.open.values()}
    candidates += _edit_candidates(caller, [place / name for place in places for name in names], lines, commits)
    candidates.sort(key=lambda each: (_arrival(changes, each), each.time), reverse=True)
    merged = [c for c in candidates if isinstance(c.found, OwnEdit) or _is_merged(caller, board, changes, c.found)]
    authors = _assign(candidates, merged)
    first, last = span or (1, len(lines))
    shown = range(first - 1, min(last, len(lines)))
    described = {
        key: describe_edit(caller.log, each) if isinstance(each, OwnEdit) else _describe(caller, board, changes, each)
        for key, each in {id(authors[index]): authors[index] for index in shown if index in authors}.items()
    }
    blamed = [
        BlamedLine(
            line=index + 1,
            text=lines[index],
            run=described[id(authors[index])].run if index in authors else None,
            commit=commits[index].commit if index in commits else None,
            author=commits[index].author if index in commits else None,
        )
        for index in shown
    ]
    return FileBlame(printable(str(file)), blamed, {each.run: each for each in described.values()}, notes)


def _parse(typed: str, base: Path) -> tuple[Path, tuple[int, int] | None]:
    if "\0" in typed:
        raise Refused("A path cannot hold a NUL. Remove it.")
    # An editor or a compiler adds a column, and a forge writes #L3-L9.
    found = re.fullmatch(r"(.+?)(?::|#L)(\d{1,9})(?:[-,]L?(\d{1,9})|:\d*)?:?", typed.strip(), re.DOTALL)
    name, span = typed, None
    if found and not os.path.lexists(base / typed):
        name, span = found[1], (int(found[2]), int(found[3] or found[2]))
    return Path(os.path.realpath(base / os.path.expanduser(name))), span  # noqa: PTH111 - it leaves an unknown ~user alone


def _must_have_been_worked_on(caller: Caller, top: Path, file: Path) -> None:
    diffs = scan(caller.log, EventFilter(types=["run.changed"], having=("checkout", str(top))))
    listed = (
        read_string(caller.log, each.event.files)
        for each in diffs
        if isinstance(each.event, RunDiffRecorded) and each.event.files
    )
    if not any(str(file.relative_to(top)) in each.split("\n") for each in listed):
        raise NotFound("No run has changed that file. Give its whole path.")


def _lines_of(caller: Caller, file: Path) -> list[str]:
    if not os.path.isfile(file):  # noqa: PTH113 - it never raises
        raise NotFound(f"There is no file {printable(str(file))[:300]}. Give FILE or FILE:LINE.")
    with open_regular_file(file) as content:
        body = content.read(_MOST_BYTES + 1)
    if len(body) > _MOST_BYTES or b"\0" in body:
        raise Refused(f"{file.name} is not a text file of up to 4 MiB, so it has no lines to trace.")
    if is_secret_file(file.name, lambda: body):
        raise Refused(f"{file.name} holds secrets, so no diff has its lines.")
    # Masked as the diffs in the log are, line by line so that the numbers hold.
    lines = body.decode(errors="replace").removesuffix("\n").split("\n") if body else []
    return [caller.log.masker.mask(line.removesuffix("\r")) for line in lines]


def _git_blame(top: Path, file: Path) -> tuple[dict[int, _LineCommit], set[str]]:
    """Return the commit of each line that has one, and the paths that git knows the file to have had."""
    path = str(file.relative_to(top))
    commits: dict[int, _LineCommit] = {}
    names = {printable(path)}
    with suppress(Refused):  # git does not track it
        if (top / ".git").exists():
            env = without_repository_filters(top) | NO_LOCKS
            options = ("--line-porcelain", "--no-textconv", "-M", "--ignore-revs-file=")
            printed = git_bytes(top, "blame", *options, "--", path, env=env).decode(errors="replace")
            for entry in re.split(r"(?m)^\t.*\n", printed)[:-1]:
                first, *rest = entry.split("\n")
                commit, _, number, *_ = first.split()
                fields = dict(line.partition(" ")[::2] for line in rest)
                names.add(unquoted(fields["filename"]))
                if commit.strip("0"):
                    commits[int(number) - 1] = _LineCommit(commit, fields["author"], int(fields["committer-time"]))
    return commits, names


def _places(own: RunReceipt | None, top: Path) -> list[Path]:
    """Return the checkouts that a file's folder stands for: itself or, for a worktree, the operator's too."""
    places = [top]
    if own and (worktree := own.worktree) and worktree.repository:
        places.append(Path(worktree.repository))
    elif (top / ".git").is_file():
        with suppress(Refused):
            listed = os.fsdecode(git_bytes(top, "worktree", "list", "--porcelain"))
            places += map(Path, re.findall(r"(?m)^worktree (.+)$", listed)[:1])
    return places


def _candidates(
    caller: Caller,
    places: list[Path],
    names: set[str],
    lines: list[str],
    commits: dict[int, _LineCommit],
    notes: list[str],
) -> Iterator[_Candidate]:
    """Yield each run whose diff added some of the lines, the latest first."""
    log = caller.log
    finder = LineFinder(lines)
    undone = undone_runs(undos_in(log))
    operator = caller.as_operator()
    for record in reversed(list(scan(log, EventFilter(types=["run.changed"])))):
        event = record.event
        if not isinstance(event, RunDiffRecorded) or not (event.checkout and event.files) or event.run in undone:
            continue
        # A run in a folder above a repository, or in the parent of a submodule, has longer paths.
        prefixes = [place.relative_to(event.checkout) for place in places if place.is_relative_to(event.checkout)]
        paths = {str(prefix / name): prefix for prefix in prefixes for name in names}
        if not paths or paths.keys().isdisjoint(read_string(log, event.files).split("\n")):
            continue
        patches = [each for each in parse_diff(read_string(log, event.diff)) if each.path in paths]
        if not patches and len(notes) < 5 and "\nToo large to show: " in f"\n{read_string(log, event.diff)}":
            notes.append(f"{event.run} changed this file too, and its diff was too large to keep.")
        for patch in patches:
            if patch.renamed_from and Path(patch.renamed_from).is_relative_to(paths[patch.path]):
                names.add(str(Path(patch.renamed_from).relative_to(paths[patch.path])))
            if added := finder.added_by(patch):
                found = receipt(operator, event.run)
                yield _candidate(found, found.start.time, patch, added, commits)


def _edit_candidates(
    caller: Caller, files: list[Path], lines: list[str], commits: dict[int, _LineCommit]
) -> Iterator[_Candidate]:
    finder = LineFinder(lines)
    for edit in own_edits(caller, files):
        if added := finder.added_by(edit.patch):
            yield _candidate(edit, edit.time, edit.patch, added, commits)


def _candidate(
    found: RunReceipt | OwnEdit, time: datetime, patch: FilePatch, added: set[int], commits: dict[int, _LineCommit]
) -> _Candidate:
    began = time.timestamp() - _COMMIT_TIME_SLACK_S
    newer = {index for index in added if index not in commits or commits[index].time >= began}
    return _Candidate(found, time, newer, len(newer) / _count_added(patch))


def _count_added(patch: FilePatch) -> int:
    return sum(len(hunk.added) for hunk in patch.hunks)


def _arrival(changes: dict[str, Change], candidate: _Candidate) -> datetime:
    """Return when some work reached the checkout.

    A change arrives as it is accepted. A chat that is open there at that moment has the change in its diff too.
    """
    worktree = candidate.found.worktree if isinstance(candidate.found, RunReceipt) else None
    change = changes.get(worktree.branch) if worktree else None
    return change.since if change and change.stage == "accepted" else candidate.time


def _assign(candidates: list[_Candidate], merged: list[_Candidate]) -> dict[int, RunReceipt | OwnEdit]:
    """Give each line to the latest run whose work is known to be in the checkout, or else to the best of the others."""
    others = [each for each in candidates if each not in merged and each.share >= _SHARE_OF_UNMERGED]
    authors: dict[int, RunReceipt | OwnEdit] = {}
    for candidate in (*merged, *sorted(others, key=lambda each: -each.share)):
        authors = dict.fromkeys(candidate.lines, candidate.found) | authors
    return authors


def _is_merged(caller: Caller, board: Board, changes: dict[str, Change], found: RunReceipt) -> bool:
    if not (worktree := found.worktree):
        return True
    if change := changes.get(worktree.branch):
        return change.stage == "accepted"
    task = task_named(caller, board, found.started.task) if found.started.task else None
    workflow = find_workflow(caller, board, task.spec.role.workflow) if task and task.done and task.spec.role else None
    return bool(task and workflow and task.id in workflow.members and workflow.members[task.id].merged)


def _describe(caller: Caller, board: Board, changes: dict[str, Change], found: RunReceipt) -> BlamedRun:
    log, started = caller.log, found.started
    change = changes.get(worktree.branch) if (worktree := found.worktree) else None
    asked_by: str | None = found.trigger.by
    comments: list[str] = []
    if isinstance(message := found.trigger.event, MessageReceived):
        is_outsider = not caller.is_agent_of(found.trigger) if caller.principal.agent else caller.lacks_private_grant
        is_hidden = message.private and is_outsider
        asked = "(private)" if is_hidden else read_string(log, message.text)
    else:
        then = fold(log, Board(), until=found.start.seq) if change and change.revisions else None
        if earlier := then and then.changes.open.get(str(started.task)):
            comments = [read_string(log, each.comment) for each in earlier.revisions[earlier.answered :]]
        origins = EventFilter(
            0, found.start.seq, None, ["task.added", "task.updated", "linear.seen"], having=("task", str(started.task))
        )
        records = list(scan(log, origins))
        described = getattr(records[-1].event, "spec", None) or getattr(records[-1].event, "details", None)
        asked = read_string(log, described.title) if described else ""
        asked_by = records[0].by
    return BlamedRun(
        run=started.run,
        agent=started.agent,
        runner=started.runner,
        model=found.model,
        time=found.start.time,
        **usage_of(found).figures,
        task=started.task,
        message=None if started.task else found.trigger.seq,
        asked_by=asked_by,
        asked=asked,
        comments=comments,
        review=change_row(log, board, change),
    )
