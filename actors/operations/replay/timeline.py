"""A run as a list of scenes, for the terminal and for pages."""

from datetime import tzinfo
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.operations.runs.receipts import Receipt, commit_of, usage_of
from fleetlog.events import runs
from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import Log, string, strings
from fleetlog.events.messages import MessageReceived
from fleetlog.events.money import money
from fleetlog.events.rules.budget.gate import WINDOW_NAMES
from fleetlog.events.rules.parsing.times import local
from fleetlog.events.text import Text
from fleetlog.events.workflows import Checked, Delivered, WorkMerged


class Scene(Struct, frozen=True):
    kind: Literal["input", "text", "call", "result", "failure", "note", "diff", "ending"]
    title: str
    body: str = ""
    after_s: float | None = None  # of a step
    step: int | None = None  # its number, from 1
    seq: int | None = None


def heading(found: Receipt, zone: tzinfo) -> list[str]:
    started, commit = found.started, commit_of(found)
    runner = f"{started.runner} {found.model or ''}".strip()
    took = "" if found.seconds is None else f" after {found.seconds:.1f} s"
    return [
        f"Run {started.run} of {started.agent}: {found.outcome}{took}",
        f"Started {local(found.start.time, zone)} on {runner}, under Fleetlog {started.release}",
        f"In {started.workdir}{f', at commit {commit[:12]}' if commit else ''}",
    ]


def scenes(log: Log, found: Receipt, zone: tzinfo) -> list[Scene]:
    started, finished, trigger = found.started, found.finished, found.trigger
    if isinstance(trigger.event, MessageReceived):
        title = f"Trigger: message {trigger.seq} from {trigger.by}, {local(trigger.time, zone)}"
        first = Scene("input", title, string(log, trigger.event.text))
    else:
        first = Scene("input", f"Trigger: task {started.task}, served by the heartbeat as event {trigger.seq}")
    trimmed = f" ({started.trimmed} earlier messages did not fit)" if started.trimmed else ""
    said = finished and (finished.reply or finished.error)
    return [
        first,
        Scene("input", "System prompt", "".join(strings(log, started.prompt.system))),
        Scene("input", f"Prompt{trimmed}", "".join(strings(log, started.prompt.user))),
        *step_scenes(log, found),
        *([Scene("ending", "Reply" if finished.reply else "Error", string(log, said))] if finished and said else []),
        Scene("ending", f"Cost: {cost_line(usage_of(found))}"),
    ]


def step_scenes(log: Log, found: Receipt) -> list[Scene]:
    told = ((step.seq, _step(log, step, (step.time - found.start.time).total_seconds())) for step in found.steps)
    shown = ((seq, scene) for seq, scene in told if scene)
    return [replace(scene, step=number, seq=seq) for number, (seq, scene) in enumerate(shown, 1)]


def cost_line(usage: runs.Usage) -> str:
    if usage.tokens is None:
        return f"{money(usage.cost_usd)}; tokens unknown"
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    return f"{money(usage.cost_usd)}; {usage.input_tokens or 0:,} tokens in{cached}, {usage.output_tokens or 0:,} out"


def _step(log: Log, step: Record, after_s: float) -> Scene | None:
    match step.event:
        case runs.TextWritten(text=text):
            return Scene("text", "wrote", string(log, text), after_s)
        case runs.ToolCalled(name=name, arguments=arguments):
            return Scene("call", f"called {name}", string(log, arguments), after_s)
        case runs.ToolReturned(output=output, is_error=True):
            return Scene("failure", "the tool failed", string(log, output), after_s)
        case runs.ToolReturned(output=output):
            return Scene("result", "the tool returned", string(log, output), after_s)
        case runs.Compacted(summary=summary, tokens_before=tokens):
            return Scene("note", f"summarised its steps, at about {tokens:,} tokens", string(log, summary), after_s)
        case runs.RunResumed(earlier=earlier):
            return Scene("note", f"went on from the steps of {earlier}", "", after_s)
        case runs.Noted(text=text):
            return Scene("note", string(log, text), "", after_s)
        case runs.Equipped(sandbox=sandbox, network=network, origins=origins):
            walls = "no sandbox" if sandbox == "none" else f"a {sandbox} sandbox{'' if network else ' with no network'}"
            return Scene(
                "note", f"it has {walls}", "\n".join(f"{k} ({layer})" for k, layer in origins.items()), after_s
            )
        case runs.CommandExpanded(name=name, text=text):
            return Scene("note", f"/{name} added this to the prompt", string(log, text), after_s)
        case runs.CheckedOut(branch=branch, commit=commit):
            return Scene("note", f"its worktree is on {branch}, at {commit[:12]}", "", after_s)
        case runs.WorkChanged(diff=diff):
            return Scene("diff", "changed files", string(log, diff), after_s)
        case Checked(name=name, command=command, passed=passed, output=output):
            told = f"the {name} command {'passed' if passed else 'failed'}"
            return Scene(
                "result" if passed else "failure", told, f"$ {string(log, command)}\n{string(log, output)}", after_s
            )
        case Delivered(merged=WorkMerged() as merged):
            return Scene("note", f"its work was merged into {merged.branch}, as {merged.commit[:12]}", "", after_s)
        case Delivered(problem=Text() as problem):
            return Scene("failure", "its work was not taken", string(log, problem), after_s)
        case Delivered(conflicts=conflicts) if conflicts:
            return Scene("failure", "its work conflicts", "\n".join(conflicts), after_s)
        case ReadingRecorded(backend=backend, window=window, utilization=used):
            return Scene("note", f"{backend}'s {WINDOW_NAMES[window]} is at {used:g}%", "", after_s)
    return None
