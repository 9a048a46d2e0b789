"""What a typed reference names: an event, a run, a task, a workflow or an issue."""

import re
from difflib import get_close_matches

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.runs.receipts import RunReceipt, receipt
from fleetlog.actors.operations.tasks.history import all_tasks, find_workflow
from fleetlog.actors.operations.views import query_views
from fleetlog.events.errors import NotFound
from fleetlog.events.event import Record
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import EventFilter, read_strings, record_at, scan
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.workflow_state import workflow_id
from fleetlog.events.runs import UNDOS
from fleetlog.events.text import Text
from fleetlog.events.transcripts import TranscriptEvent
from fleetlog.projections.issues import IssueHistoriesQuery

_LISTED = 5


def resolve(caller: Caller, typed: str) -> Record | RunReceipt | str:
    """Resolve a reference to a record, a run's receipt, or the board's name for a task, a workflow or an issue.

    Words of a title will do, if only one title has them.
    """
    name = typed.strip().removeprefix("#")
    if re.fullmatch(r"\d{1,15}", name):
        if record := record_at(caller.log, int(name)):
            if isinstance(record.event, TranscriptEvent):
                caller.must_read_transcripts()
            return record
        raise NotFound(f"There is no event {name}: the last is {caller.log.head_seq()}. A task is written T-{name}.")
    if re.fullmatch(r"r\d+(-\d+)?", name, re.IGNORECASE):
        return receipt(caller, name)
    if re.fullmatch(r"t\d{1,15}", name) and (step := record_at(caller.log, int(name[1:]))):
        is_a_task = int(name[1:]) <= fold(caller.log, Board()).added  # which may be typed so too, and comes first
        if isinstance(step.event, TranscriptEvent) and not is_a_task:
            return resolve(caller, name[1:])
    undos = EventFilter(streams=[UNDOS], having=("undo", name.lower()))
    if re.fullmatch(r"u\d+", name, re.IGNORECASE) and (undo := next(scan(caller.log, undos), None)):
        return undo
    board = fold(caller.log, Board())
    if (workflow := workflow_id(name)) and find_workflow(caller, board, workflow):
        return workflow
    wanted = re.sub(r"^T(?=\d)", "T-", name.upper())
    number = re.fullmatch(r"T-([1-9]\d{0,8})", wanted, re.ASCII)
    if wanted in board.tasks or (number and int(number[1]) <= board.added):
        return wanted
    issues = query_views(caller, IssueHistoriesQuery(caller.now()))
    if known := [issue.task for issue in issues if wanted in (issue.task, issue.identifier)]:
        return known[0]
    tasks = sorted(all_tasks(caller, board).tasks.values(), key=lambda task: not task.done)
    titles = {task.id: task.spec.title for task in tasks}
    titles |= {issue.task: Text(issue.title) for issue in issues}
    title_texts = dict(zip(titles, read_strings(caller.log, titles.values()), strict=True))
    titled = [task for task, title in title_texts.items() if name and name.casefold() in title.casefold()]
    if len(titled) == 1 and not re.fullmatch(r"[A-Z]+-\d+", wanted):
        return titled[0]
    near = titled[-_LISTED:] or get_close_matches(wanted[:40], title_texts, _LISTED)
    listed = "; ".join(f"{task} ({' '.join(title_texts[task].split())[:50]})" for task in near)
    if len(titled) > 1:
        raise NotFound(f"{len(titled)} titles have {name[:60]!r}. Name one, such as: {listed}.")
    hint = f"Near it: {listed}." if near else "Give an event's seq, a run (r42), a task (T-7) or an issue (OPS-42)."
    raise NotFound(f"Nothing is called {name[:60]!r}. {hint}")
