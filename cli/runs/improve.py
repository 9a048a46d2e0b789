"""The `improve` commands."""

from typing import Annotated, get_args

import typer
from msgspec.structs import asdict

from fleetlog.actors.operations.runs import improve as operations
from fleetlog.actors.operations.runs.improve import EvalResult, FailureCardRow
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.cli.arguments import Format, comma_separated
from fleetlog.cli.context import as_caller, note_time
from fleetlog.cli.output import escape_controls, indented, note, one_line, print_json, print_table, say
from fleetlog.events.errors import Refused
from fleetlog.events.failure_cards import CardStatus, Pattern, Severity
from fleetlog.events.quantities import counted

app = typer.Typer()
commands = typer.Typer(help="Find patterns of failure in past runs, with no model. By itself, it scans.")
cards = typer.Typer(help="What scans have found.", no_args_is_help=True)
app.add_typer(commands, name="improve")
commands.add_typer(cards, name="cards")

NoWrite = Annotated[bool, typer.Option("--no-write", help="Only print it.")]


@commands.callback(invoke_without_command=True)
def improve(ctx: typer.Context, output: Format = "text") -> None:
    if not ctx.invoked_subcommand:
        scan(output=output)


@commands.command()
def scan(
    since: Annotated[str, typer.Option(metavar="TIME", help="How far back to look.")] = "7d",
    write: Annotated[bool, typer.Option("--write", help="Keep the findings as cards.")] = False,
    only: Annotated[str | None, typer.Option(metavar="NAMES", help="Detectors, with commas between them.")] = None,
    output: Format = "text",
) -> None:
    """Run the detectors. Each looks at one run at a time.

    repeated-tool-use: four equal calls in a row. subagent-block: two failed calls of a subagent. closure-anomaly: an
    outcome other than an answer or a stop. tool-failure-density: three failures of a tool, and a quarter of its calls.
    """
    known = get_args(Pattern)
    names = set(comma_separated([only.lower()])) if only else set(known)
    if unknown := names - set(known):
        raise Refused(f"There is no detector {min(unknown)[:40]!r}. There are: {', '.join(known)}.")
    with as_caller() as caller:
        start = caller.past_time(since)
        found = operations.scan_runs(caller, start, [name for name in known if name in names], write=write)
        note_time(caller, "Since", start)
    _show(found, output, "No run of that time shows a pattern of failure.")
    if found and not write and output == "text":
        note("`fleetlog improve scan --write` keeps these as cards.")


@cards.command("list")
def list_(
    pattern: Annotated[Pattern | None, typer.Option(case_sensitive=False)] = None,
    severity: Annotated[Severity | None, typer.Option(case_sensitive=False)] = None,
    status: Annotated[CardStatus | None, typer.Option(case_sensitive=False)] = None,
    output: Format = "text",
) -> None:
    """List the cards."""
    with as_caller() as caller:
        found = operations.list_cards(caller)
    kept = [
        card
        for card in found
        if pattern in (None, card.pattern) and severity in (None, card.severity) and status in (None, card.status)
    ]
    _show(kept, output, "No card matches. `fleetlog improve scan --write` makes cards.")


def _show(found: list[FailureCardRow], output: str, if_none: str) -> None:
    if output == "json":
        print_json(found)
    elif found:
        rows = ((card.id, card.severity, card.status, card.pattern, one_line(card.summary, 140)) for card in found)
        print_table(("card", "severity", "status", "pattern", "what"), rows)
    else:
        note(if_none)


@cards.command()
def show(card: str, output: Format = "text") -> None:
    """Show a card, with its evidence and its notes."""
    with as_caller() as caller:
        found = operations.show_card(caller, card)
    if output == "json":
        print_json(found)
        return
    say(f"{typer.style(found.id, bold=True)} {found.pattern}, {found.severity}, {found.status}\n{found.summary}\n")
    print_table(("evidence row", "run"), ((str(row), run) for row, run in enumerate(found.runs)))
    for text in found.notes:
        say(f"\n{indented(text, '│ ')}")


@cards.command()
def triage(
    card: str,
    text: Annotated[str, typer.Option("--note")],
    status: Annotated[CardStatus | None, typer.Option(case_sensitive=False)] = None,
) -> None:
    """Add a note, and set the status. A scan reopens a resolved card if a later run shows its pattern."""
    with as_caller() as caller:
        found = operations.triage(caller, card, text, status)
    say(f"{found.id} is {found.status}.")


@commands.command()
def propose(card: str, no_write: NoWrite = False) -> None:
    """Draft what to try, as a note in the vault."""
    with as_caller() as caller:
        text, path = operations.propose(caller, card, write=not no_write)
    say(escape_controls(text.rstrip()))
    if path:
        note(f"It is in vault/{path}.")


@commands.command("eval-gen")
def eval_gen(
    card: str,
    evidence_row: Annotated[int, typer.Option(min=0, help="From `cards show`. 0 is the latest run.")] = 0,
    no_write: NoWrite = False,
) -> None:
    """Make an eval case from one of a card's runs, and print its id. Do this once your fix is in."""
    with as_caller() as caller:
        made = operations.make_case(caller, card, evidence_row, write=not no_write)
    say(f"{made.case} would replay {made.run}." if no_write else made.case)


@commands.command("eval-run")
def eval_run(
    case: Annotated[str | None, typer.Argument(help="All if left out.")] = None,
    no_write: NoWrite = False,
    output: Format = "text",
) -> None:
    """Replay a case's run, and its agent's runs since, through the card's detector."""
    from fleetlog.actors.agent.recheck import recheck

    with as_caller() as caller:
        found = [
            operations.judge_case(caller, name, write=not no_write)
            for name in ([case] if case else operations.case_names(caller))
        ]
        drift = {
            verdict.case: [check.name for check in recheck(caller, receipt(caller, verdict.run)) if check.differs]
            for verdict in found
        }
    if output == "json":
        print_json([{**asdict(verdict), "replay_differs_in": drift[verdict.case]} for verdict in found])
    elif found:
        rows = (
            (
                verdict.case,
                verdict.card,
                verdict.run,
                f"differs in {drift[verdict.case][0]}" if drift[verdict.case] else "same",
                verdict.result,
                _detail(verdict),
            )
            for verdict in found
        )
        print_table(("case", "card", "run", "its replay", "result", "why"), rows)
    else:
        note("There is no case. `fleetlog improve eval-gen CARD` makes one.")
    if failed := [verdict.case for verdict in found if verdict.result == "failed"]:
        raise Refused(f"{', '.join(failed)} failed. `fleetlog improve propose CARD` says what to try.")


def _detail(verdict: EvalResult) -> str:
    if verdict.recurrences:
        return f"it came back in {', '.join(verdict.recurrences[:5])}"
    if not verdict.reproduces:
        return "the detector no longer finds it in the recorded run"
    if verdict.runs_since:
        return f"not seen in {counted(verdict.runs_since, 'run')} since"
    return "its agent has not run since"
