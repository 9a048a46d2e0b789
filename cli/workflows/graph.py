"""A workflow, drawn as waves: each task stands below all that it waits for."""

from itertools import groupby

import typer

from fleetlog.actors.operations.tasks.board import TaskRow
from fleetlog.actors.operations.workflows.progress import WorkflowRow
from fleetlog.cli.output import indented, one_line, say
from fleetlog.events.money import money
from fleetlog.events.rules.workflows.plans import in_order

_MARKS = {"done": ("✓", "green"), "claimed": ("●", "cyan"), "parked": ("✗", "red"), "open": ("○", None)}
_BAR, _TITLE = 24, 64


def bar(done: int, total: int) -> str:
    filled = _BAR * done // max(total, 1)
    return (
        f"{typer.style('█' * filled, fg='green')}{typer.style('░' * (_BAR - filled), dim=True)} {done} of {total} done"
    )


def draw(workflow: WorkflowRow) -> None:
    ended = {"open": "", "done": ", shipped" if workflow.kind == "plan" else ""}.get(
        workflow.status, f", {workflow.status}"
    )
    cost = "" if workflow.cost_usd is None else f", {money(workflow.cost_usd)}"
    say(f"{typer.style(workflow.id, bold=True)} {one_line(workflow.title)}")
    say(f"{bar(workflow.done, workflow.total)}{cost}{ended}")
    rows, waves = {row.id: row for row in workflow.tasks}, dict[str, int]()
    for name in in_order({name: row.after for name, row in rows.items()}):
        waves[name] = 1 + max((waves.get(each, 0) for each in rows[name].after), default=0)
    widths = max(map(len, rows), default=0), max((len(one_line(row.title, _TITLE)) for row in rows.values()), default=0)
    for wave, group in groupby(sorted(rows, key=waves.__getitem__), waves.__getitem__):
        say(typer.style(f"\nwave {wave}", dim=True))
        for name in (names := list(group)):
            say(f"{typer.style('└─' if name == names[-1] else '├─', dim=True)} {_line(rows[name], *widths)}".rstrip())
    if workflow.result and workflow.kind != "plan":
        say(f"\n{indented(workflow.result, '')}")


def _line(row: TaskRow, id_width: int, title_width: int) -> str:
    mark, colour = _MARKS[row.status]
    is_plain = not row.block_reason or row.block_reason.reason.startswith("waits for")
    facts = (
        f"← {' '.join(row.after)}" if row.after else "",
        ", ".join(file for file in row.files if f"`{file}`" not in one_line(row.title, _TITLE)),
        f"by {row.agent}" if row.agent else "" if is_plain or not row.block_reason else row.block_reason.reason,
    )
    told = one_line(" · ".join(filter(None, facts)), 120)
    title = one_line(row.title, _TITLE).ljust(title_width if told else 0)
    return (
        f"{typer.style(mark, fg=colour)} {row.id.ljust(id_width)} {title}{told and '  ' + typer.style(told, dim=True)}"
    )
