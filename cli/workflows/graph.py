"""A workflow, drawn as waves: each task stands below all that it waits for."""

from itertools import groupby

import typer

from fleetlog.actors.operations.tasks.board import TaskRow
from fleetlog.actors.operations.workflows.progress import WorkflowRow
from fleetlog.cli.output import indented, one_line, say
from fleetlog.events.rules.workflows.plans import topological_order

_MARKS = {"done": ("✓", "green"), "claimed": ("●", "cyan"), "parked": ("✗", "red"), "open": ("○", None)}
_BAR_WIDTH = 24
_TITLE_WIDTH = 64


def bar(done: int, total: int) -> str:
    """Return a progress bar, with its count of finished tasks."""
    filled = _BAR_WIDTH * done // max(total, 1)
    cells = typer.style("█" * filled, fg="green") + typer.style("░" * (_BAR_WIDTH - filled), dim=True)
    return f"{cells} {done} of {total} done"


def draw(workflow: WorkflowRow) -> None:
    """Print a workflow's progress, its tasks wave by wave, and its result."""
    if workflow.status == "done" and workflow.kind == "plan":
        ended = ", shipped"
    else:
        ended = "" if workflow.status in ("open", "done") else f", {workflow.status}"
    cost = "" if workflow.cost_usd is None else f", {workflow.cost}"
    say(f"{typer.style(workflow.id, bold=True)} {one_line(workflow.title)}")
    say(f"{bar(workflow.done, workflow.total)}{cost}{ended}")
    rows = {row.id: row for row in workflow.tasks}
    waves: dict[str, int] = {}
    for name in topological_order({name: row.after for name, row in rows.items()}):
        waves[name] = 1 + max((waves.get(each, 0) for each in rows[name].after), default=0)
    id_width = max(map(len, rows), default=0)
    title_width = max((len(one_line(row.title, _TITLE_WIDTH)) for row in rows.values()), default=0)
    for wave, group in groupby(sorted(rows, key=waves.__getitem__), waves.__getitem__):
        say(typer.style(f"\nwave {wave}", dim=True))
        names = list(group)
        for name in names:
            branch = typer.style("└─" if name == names[-1] else "├─", dim=True)
            say(f"{branch} {_line(rows[name], id_width, title_width)}".rstrip())
    if workflow.result and workflow.kind != "plan":
        say(f"\n{indented(workflow.result, '')}")


def _line(row: TaskRow, id_width: int, title_width: int) -> str:
    mark, colour = _MARKS[row.status]
    if row.agent:
        state = f"by {row.agent}"
    elif row.question:
        state = f"asks: {row.question}"
    elif row.block_reason and not row.block_reason.reason.startswith("waits for"):  # the arrow shows that already
        state = row.block_reason.reason
    else:
        state = ""
    facts = (
        f"← {' '.join(row.after)}" if row.after else "",
        ", ".join(file for file in row.files if f"`{file}`" not in one_line(row.title, _TITLE_WIDTH)),
        state,
    )
    details = one_line(" · ".join(filter(None, facts)), 120)
    title = one_line(row.title, _TITLE_WIDTH).ljust(title_width if details else 0)
    line = f"{typer.style(mark, fg=colour)} {row.id.ljust(id_width)} {title}"
    return f"{line}  {typer.style(details, dim=True)}" if details else line
