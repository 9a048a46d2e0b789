"""The `run` command, and its alias `start`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.tasks.board import TaskRow, show_task
from fleetlog.actors.operations.workflows import cycle
from fleetlog.actors.operations.workflows.cleanup import clean_up_plan
from fleetlog.actors.operations.workflows.progress import latest_plan, workflow_named, workflow_row
from fleetlog.actors.operations.workflows.projects import project_around, set_checks
from fleetlog.cli.arguments import Format, duration
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import fail, note, one_line, print_json, say, warn
from fleetlog.cli.workflows.live import watch
from fleetlog.cli.workflows.options import HERE, Repository, Test, Wait
from fleetlog.cli.workflows.sharing import must_not_be_paused, plan_lock, shared_fleet
from fleetlog.events.quantities import counted
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState

app = typer.Typer()


@app.command()
def run(
    tasks: Annotated[list[str] | None, typer.Option("--task", metavar="ID", help="Only this one.")] = None,
    with_others: Annotated[
        bool, typer.Option("--all", help="Also take the project's other one-off tasks into the plan.")
    ] = False,
    agent: Annotated[str | None, typer.Option(help="Only this agent works.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Then have another agent check each task.")] = False,
    review: Annotated[
        bool, typer.Option("--review", help="Merge nothing: each task's change waits for review.")
    ] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Try parked tasks again.")] = False,
    test: Test = None,
    wait: Wait = "10m",
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Leave the plan to the fleet, and return.")] = False,
    hold: Annotated[bool, typer.Option("--hold", help="Undo --detach. Open runs finish.")] = False,
    project: Repository = HERE,
    output: Format = "text",
) -> None:
    """Work the project's plan to its end, and merge it without review. Exits with 1 unless every task is done."""
    if verify and (detach or tasks or agent or review):
        raise typer.BadParameter(
            "--verify goes with the whole plan's merged work, so not with --detach, --task, --agent or --review."
        )
    if with_others and tasks:
        raise typer.BadParameter("Give --all or --task, not both.")
    timeout = duration(wait) or timedelta(0)
    with as_caller(starts_work=True) as caller:
        rows = [show_task(caller, name) for name in tasks or ()]
        folder = project_around(Path(rows[0].project) if rows else project)
        if hold:
            name = latest_plan(caller, folder).id
            cycle.hold_plan(caller, name)
            note(f"{name} is held until the next `fleetlog run`. Open runs finish.")
            return
        if rows and all(row.status == "done" for row in rows):
            note("That is done already.")
            return
        default_agent(caller)  # refuses if there is no agent
        only = [row.id for row in rows if row.status != "done"]
        scope = cycle.PlanRunOptions(only, agent, retry, review, with_others)
        if not (only or with_others) and (others := cycle.tasks_beside_plan(caller, folder)):
            note(f"Not in the plan, and so not merged by it: {', '.join(others[:20])}. --all takes such tasks in.")
        with plan_lock(caller, folder):
            set_checks(caller, folder, test, None)
            if detach:
                name = cycle.open_plan(caller, folder, scope)
                down = "" if caller.instance.is_running() else " once it is up: `fleetlog up --detach`"
                note(f"The fleet works {name}{down}. `fleetlog plan` shows how far it is.")
                return
            must_not_be_paused(caller)
            plan, left = work_plan(caller, folder, scope, timeout, verifies=verify)
        row = workflow_row(caller, plan)
        if output == "json":
            print_json(row)
        else:
            cost = "" if row.cost_usd is None else f", for {row.cost}"
            say(f"{row.id}: {row.done} of {counted(row.total, 'task')} done{cost}.")
        if waiting := [each.id for each in row.tasks if each.change and each.change.status == "waiting"]:
            note(f"Waiting for review: {', '.join(waiting)}. `fleetlog review` shows their changes.")
        merges = [member.merged for member in plan.builds.values() if member.merged]
        if any(each.failed_before for each in merges):
            warn("The tests failed before this work too, so only new failures were held against it.")
        if any(not (each.tested or each.failed_before) for each in merges):
            warn("No test command was found, so work was merged untested. Name one with --test COMMAND.")
        must_be_done(caller, left)


app.command("start", hidden=True, help="The same as `run`.")(run)


def work_plan(
    caller: Caller, project: str, scope: cycle.PlanRunOptions, timeout: timedelta, *, verifies: bool = False
) -> tuple[OpenWorkflowState, list[TaskRow]]:
    """Work a plan until nothing more can start, and return it with the unfinished tasks of its scope."""
    since = caller.log.head_seq()
    name = cycle.open_plan(caller, project, scope)
    with _held_afterwards(caller, name):
        if verifies:
            cycle.add_checks(caller, project)
        plan = workflow_named(caller, name)
        left: list[TaskRow] = []
        if plan.open_tasks:
            # The inner guard holds the plan before the fleet drains, so that nothing new starts.
            with shared_fleet(caller, "this plan"), _held_afterwards(caller, name):
                plan = watch(caller, name, since, timeout)
                since = caller.log.head_seq()
                if verifies and cycle.add_checks(caller, project):
                    plan = watch(caller, name, since, timeout)
                left = [row for row in workflow_row(caller, plan).tasks if row.status != "done" and plan.means(row.id)]
    for warning in clean_up_plan(caller, plan):
        warn(warning)
    return plan, left


@contextmanager
def _held_afterwards(caller: Caller, plan: str) -> Iterator[None]:
    try:
        yield
    finally:
        cycle.hold_plan(caller, plan)


def must_be_done(fleet: OpenInstance, left: list[TaskRow]) -> None:
    """Print why each task that is left is not done, and exit with an error if there is any."""
    for row in left:
        message = f"{row.id}: {row.block_reason.reason if row.block_reason else row.status}"
        if row.block_reason and row.block_reason.until:
            message += f", until {format_local(row.block_reason.until, fleet.zone)}"
        if row.status == "parked" and row.trouble:
            message = row.trouble if row.trouble.startswith(row.id) else f"{row.id} is parked: {row.trouble}"
        elif row.question:
            message += f". It asks: {row.question}"
        note(one_line(message, 400))
    if left:
        has_parked = any(row.status == "parked" for row in left)
        hint = " `fleetlog run --retry` tries what is parked again." if has_parked else ""
        if any(row.question for row in left):
            hint += " Once you have answered, run this command again."
        fail(f"{counted(len(left), 'task')} could not be finished. `fleetlog why {left[0].id}` tells more.{hint}")
