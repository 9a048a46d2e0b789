"""A change's page."""

from typing import Any

from msgspec import Struct

from fleetlog.actors.gateway.api import changes
from fleetlog.actors.gateway.api.table import Offset, RouteTable
from fleetlog.actors.gateway.web.diff_files import DiffFile, DiffLine, file_diffs
from fleetlog.actors.gateway.web.markdown import markdown_tree
from fleetlog.actors.operations.as_seen import must_be_as_seen
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes import review
from fleetlog.actors.operations.changes.undoing import undone_runs, undos_in
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.actors.operations.tasks.change_rows import ChangeRow
from fleetlog.actors.operations.views import query_views
from fleetlog.events.errors import NotFound
from fleetlog.projections.runs import RunsQuery

routes = RouteTable()

_LINES_AT_ONCE = 1500
_RUNS_TO_UNDO = 10


class ChangeFiles(Struct, frozen=True):
    """A change's diff by file. Only the first files have their lines."""

    commit: str
    files: list[DiffFile]


class ChangePage(Struct, frozen=True):
    """A change, without its diff."""

    change: ChangeRow
    summary: list[Any] | None
    undos: dict[str, str | None]  # once it is accepted: each run that edited, newest first, with any undo of it


@routes.get("/app/change/{id}")
def change_page(caller: Caller, id: str) -> ChangePage:
    row = review.latest_change(caller, id)
    runs = query_views(caller, RunsQuery(_RUNS_TO_UNDO, task=row.task)) if row.status == "accepted" else []
    edited = [run.id for run in runs if run.task == row.task and receipt(caller, run.id).recorded_diff]
    undone = undone_runs(undos_in(caller.log)) if edited else {}
    return ChangePage(
        row, markdown_tree(row.summary) if row.summary else None, {run: undone.get(run) for run in edited}
    )


@routes.get("/app/change/{id}/files")
def change_files(caller: Caller, id: str) -> ChangeFiles:
    found = changes.change(caller, id)
    files = []
    room = _LINES_AT_ONCE
    for patch in file_diffs(found.diff):
        files.append(file := patch.summary())
        if file.length <= room:
            room -= file.length
            file.lines = patch.lines(0, file.length)
    return ChangeFiles(found.change.commit, files)


@routes.get("/app/change/{id}/lines")
def change_lines(caller: Caller, id: str, commit: str, file: Offset, offset: Offset) -> list[DiffLine]:
    found = changes.change(caller, id)
    must_be_as_seen(f"The change of {found.change.task}", found.change, {"commit": commit})
    if file >= len(patches := file_diffs(found.diff)):
        raise NotFound(f"The change has only {len(patches)} files.")
    return patches[file].lines(offset, offset + _LINES_AT_ONCE)
