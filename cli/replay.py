"""`replay`: a run's receipt."""

from datetime import tzinfo
from typing import Annotated

import typer

from fleetlog.actors.operations.receipts import Receipt, receipt, spelled_receipt, usage_of
from fleetlog.cli.arguments import Format
from fleetlog.cli.context import as_caller
from fleetlog.cli.output import indented, local, money, one_line, print_json, say
from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import Log, string, strings
from fleetlog.events.messages import MessageReceived
from fleetlog.events.rules.gate import WINDOW_NAMES
from fleetlog.events.runs import CheckedOut, TextWritten, ToolCalled, ToolReturned

app = typer.Typer()


@app.command()
def replay(
    run: Annotated[str | None, typer.Argument(help="Such as r42. The last run if left out.")] = None,
    output: Format = "text",
) -> None:
    """Show what a run was told, what it did and what it cost, from the log alone."""
    with as_caller(despite_broken_settings=True) as caller:
        found = receipt(caller, run)
        if output == "json":
            print_json(spelled_receipt(caller.log, found))
        else:
            _print(caller.log, found, caller.zone)


def _print(log: Log, found: Receipt, zone: tzinfo) -> None:
    started, finished, trigger = found.started, found.finished, found.trigger
    model = (finished and finished.model) or started.model
    took = f" after {(found.end.time - found.start.time).total_seconds():.1f} s" if found.end else ""
    runner = one_line(f"{started.runner} {model or ''}")
    say(
        typer.style(f"Run {started.run} of {started.agent}: {finished.outcome if finished else 'running'}", bold=True)
        + took
    )
    say(f"  Started {local(found.start.time, zone)} on {runner}, under Fleetlog {started.release}")
    say(indented(f"In {started.workdir}{f', at commit {started.commit[:12]}' if started.commit else ''}"))
    if isinstance(trigger.event, MessageReceived):
        title = f"Trigger: message {trigger.seq} from {trigger.by}, {local(trigger.time, zone)}"
        _section(title, string(log, trigger.event.text))
    else:
        _section(f"Trigger: task {started.task}, served by the heartbeat as event {trigger.seq}")
    _section("System prompt", "".join(strings(log, started.prompt.system)))
    trimmed = f" ({started.trimmed} earlier messages did not fit)" if started.trimmed else ""
    _section(f"Prompt{trimmed}", "".join(strings(log, started.prompt.user)))
    _section("Steps")
    for step in found.steps:
        _step(log, step, (step.time - found.start.time).total_seconds())
    if finished and (said := finished.reply or finished.error):
        _section("Reply" if finished.reply else "Error", string(log, said))
    usage = usage_of(found)
    tokens = "tokens unknown"
    if usage.tokens is not None:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        tokens = f"{usage.input_tokens or 0:,} tokens in{cached}, {usage.output_tokens or 0:,} out"
    _section(f"Cost: {money(usage.cost_usd)}; {tokens}")


def _section(title: str, body: str = "") -> None:
    say(f"\n{typer.style(one_line(title, 200), bold=True)}")
    if body:
        say(indented(body, "  │ "))


def _step(log: Log, step: Record, after_s: float) -> None:
    match step.event:
        case TextWritten(text=text):
            title, body = "wrote", string(log, text)
        case ToolCalled(name=name, arguments=arguments):
            title, body = f"called {name}", string(log, arguments)
        case ToolReturned(output=output, is_error=is_error):
            title, body = "the tool failed" if is_error else "the tool returned", string(log, output)
        case CheckedOut(branch=branch, commit=commit):
            title, body = f"its worktree is on {branch}, at {commit[:12]}", ""
        case ReadingRecorded(backend=backend, window=window, utilization=used):
            title, body = f"{backend}'s {WINDOW_NAMES[window]} is at {used:g}%", ""
        case _:
            return
    say(f"  {typer.style(f'+{after_s:.2f} s', dim=True)} {typer.style(one_line(title), fg='cyan')}")
    if body:
        say(indented(body, "    │ "))
