"""A conversation in the terminal, with each answer shown as it is written."""

import sys
from collections.abc import Iterator

import typer

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.messages import Letter, send_message, stop_work
from fleetlog.actors.operations.watch import Watch
from fleetlog.cli.output import harmless, note, one_line, warn
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.live import Delta
from fleetlog.events.log.protocol import Log, string
from fleetlog.events.messages import MessageFailed, MessageReplied
from fleetlog.events.money import money
from fleetlog.events.runs import RunFinished, RunStarted, TextWritten, ToolCalled, ToolReturned


def converse(caller: Caller, letter: Letter) -> None:
    note(f"Talking to {letter.agent}. Ctrl-C stops an answer; Ctrl-D or /exit leaves.")
    for line in _typed_lines(letter.agent):
        if line.strip() in ("/exit", "/quit"):
            return
        if line.strip():
            _turn(caller, letter, line)


def _typed_lines(agent: str) -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from (line.rstrip("\r\n") for line in sys.stdin)
        return
    from prompt_toolkit import PromptSession

    session: PromptSession[str] = PromptSession(f"{agent}> ")
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _turn(caller: Caller, letter: Letter, text: str) -> None:
    answer = _Answer(caller.log)
    try:
        with Watch(caller) as watch:
            for seen in watch.turn(letter.agent, send_message(caller, letter, text)):
                answer.show(seen.event if isinstance(seen, Record) else seen)
    except KeyboardInterrupt:
        stop_work(caller, letter.agent, letter.conversation)
        answer.aside("stopped")
    except Refused as refusal:
        warn(str(refusal))


class _Answer:
    """Prints deltas as they come, and from each whole block only what they left out."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._blocks = 0
        self._streamed = ""
        self._footer = ""

    def show(self, seen: Event | Delta) -> None:
        match seen:
            case Delta(block=block, text=text) if block == self._blocks:
                self._streamed += text
                print(harmless(text), end="", flush=True)
            case TextWritten(text=text):
                self._end_block(string(self._log, text))
            case ToolCalled(name=name, arguments=arguments):
                self.aside(f"{name} {string(self._log, arguments)}")
            case ToolReturned(is_error=True, output=output):
                self.aside(f"failed: {string(self._log, output)}")
            case RunStarted(trimmed=trimmed):
                self._blocks = 0
                if trimmed:
                    self.aside(f"{trimmed} earlier messages did not fit the context window")
            case RunFinished(outcome="ok", run=run, usage=usage):
                self._footer = run if usage.cost_usd is None else f"{run}, {money(usage.cost_usd)}"
            case RunFinished(run=run, outcome=outcome):
                self.aside(f"{run} ended: {outcome}")
            case MessageReplied(text=text):
                if not self._blocks:
                    self._end_block(string(self._log, text))
                self.aside(self._footer)
            case MessageFailed(reason=reason):
                warn(string(self._log, reason))

    def aside(self, line: str) -> None:
        self._end_block("")
        note(typer.style(f"  · {one_line(line)}", dim=True))

    def _end_block(self, whole: str) -> None:
        streamed, self._streamed = self._streamed, ""
        if whole and whole.startswith(streamed.rstrip("\r\n")):
            print(harmless(whole[len(streamed) :]), end="" if (whole + streamed[len(whole) :]).endswith("\n") else "\n")
        elif streamed:
            print(f"\n{harmless(whole)}" if whole else "")
        self._blocks += bool(whole)
        sys.stdout.flush()
