"""The `farm` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated

import typer

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.workflows.farms import MAX_BRANCHES, CompetingBranchOptions, begin_farm
from fleetlog.actors.operations.workflows.progress import workflow_row
from fleetlog.actors.operations.workflows.projects import project_around, set_checks
from fleetlog.actors.operations.workflows.subagents import stop_workflow
from fleetlog.cli.arguments import Format, comma_separated, count_in, duration, text_or_stdin
from fleetlog.cli.context import as_caller, warn_of_secrets
from fleetlog.cli.output import fail, note, one_line, print_json, print_table
from fleetlog.cli.workflows.live import watch
from fleetlog.cli.workflows.options import HERE, Lint, Repository, Test, Wait
from fleetlog.cli.workflows.sharing import must_not_be_paused, shared_fleet
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.workflows.farms import BranchRankingEntry, ranking
from fleetlog.events.workflows import BranchFarmOptions

app = typer.Typer()
_RESULTS = {True: typer.style("pass", fg="green"), False: typer.style("fail", fg="red"), None: "-"}


@app.command()
def farm(
    text: Annotated[str, typer.Argument(help="The task, or - for standard input.")],
    branches: Annotated[
        int | None,
        typer.Option(
            "--branches",
            "-n",
            parser=count_in(1, MAX_BRANCHES),
            metavar="N",
            show_default="3",
            help="How many attempts.",
        ),
    ] = None,
    models: Annotated[list[str] | None, typer.Option("--model", help="Several are dealt out in turn.")] = None,
    agents: Annotated[
        list[str] | None, typer.Option("--agent", help="Likewise. The default agent if left out.")
    ] = None,
    labels: Annotated[list[str] | None, typer.Option("--labels", metavar="A,B,C", help="The branches' names.")] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop the rest once one fails.")] = False,
    no_score: Annotated[bool, typer.Option("--no-score", help="Run no tests, and pick no winner.")] = False,
    no_memory: Annotated[bool, typer.Option("--no-memory", help="Store no fact of the result.")] = False,
    no_digest: Annotated[bool, typer.Option("--no-digest", help="Post nothing to Telegram.")] = False,
    test: Test = None,
    lint: Lint = None,
    wait: Wait = "10m",
    project: Repository = HERE,
    output: Format = "text",
) -> None:
    """Try one task on several branches at once, and rank them. Nothing is merged. Exits with 1 if none wins."""
    folder = project_around(project)
    timeout = duration(wait) or timedelta(0)
    options = CompetingBranchOptions(
        branches=branches,
        labels=comma_separated(labels),
        agents=comma_separated(agents),
        models=comma_separated(models),
    )
    farm_settings = BranchFarmOptions(
        scores=not no_score, fails_fast=fail_fast, remembers=not no_memory, posts=not no_digest
    )
    with as_caller(starts_work=True) as caller:
        must_not_be_paused(caller)
        set_checks(caller, folder, test, lint)
        since = caller.log.head_seq()
        text = text_or_stdin(text)
        name = begin_farm(caller, folder, text, options, farm_settings)
        warn_of_secrets(caller, text)
        with _stopped_if_interrupted(caller, name), shared_fleet(caller, "this farm"):
            # The inner guard stops the farm before the fleet drains, which would wait for the farm's runs.
            with _stopped_if_interrupted(caller, name):
                found = watch(caller, name, since, timeout)
            reasons = (row.block_reason.reason for row in workflow_row(caller, found).tasks if row.block_reason)
            reason = next(reasons, "its turn")
        if not found.ended:
            fail(f"{name} waits ({reason}). A running fleet finishes it, and `fleetlog workflow stop {name}` drops it.")
        verdict = read_string(caller.log, found.ended.result)
        winner = found.ended.winner
    ranked = ranking(found)
    if output == "json":
        print_json({"id": name, "winner": winner, "verdict": verdict, "branches": ranked})
    else:
        header = ("rank", "task", "label", "by", "tests", "lint", "lines", "commits", "cost", "branch", "")
        print_table(header, (_cells(rank, each, winner) for rank, each in enumerate(ranked, 1)))
    if found.ended.outcome != "done":
        fail(verdict)
    if winner:
        note(f"Take the winner with `git merge {ranked[0].branch}`. `fleetlog why {name}` explains the pick.")
    else:
        note(verdict)


@contextmanager
def _stopped_if_interrupted(caller: Caller, farm: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        stop_workflow(caller, farm)
        raise


def _cells(rank: int, standing: BranchRankingEntry, winner: str | None) -> list[str]:
    score = standing.score
    measured = (
        [_RESULTS[score.tests], _RESULTS[score.lint], f"+{score.added} -{score.removed}", str(score.commits)]
        if score
        else ["-"] * 4
    )
    by = one_line(" ".join(filter(None, (standing.agent, standing.model))))
    cost = "-" if standing.cost_usd is None else standing.cost
    remark = typer.style("winner", bold=True) if standing.task == winner else standing.out or ""
    return [str(rank), standing.task, standing.label, by, *measured, cost, standing.branch or "-", remark]
