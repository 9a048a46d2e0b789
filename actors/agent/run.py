"""One run, from its recorded start to the event that ends it. It goes on beside the agent's loop."""

from collections.abc import Callable
from pathlib import Path

import structlog
from msgspec import Struct

from fleetlog.actors.agent.runners.protocol import Halt, Request, Result, Runner
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.errors import Replaced
from fleetlog.events.event import run_stream
from fleetlog.events.live import Delta
from fleetlog.events.log.protocol import Log, Selection, scan, strings
from fleetlog.events.runs import RunFinished, RunStarted, Step, Usage, UsageReported
from fleetlog.events.settings import AgentSettings
from fleetlog.events.text import Text


class Run(Struct, kw_only=True):
    seq: int  # of its start
    started: RunStarted
    settings: AgentSettings
    env: dict[str, str]
    scratch: Path
    max_turns: int | None
    halt: Halt

    def perform(self, runner: Runner, consumer: Consumer, relay: Callable[[Delta], None]) -> RunFinished:
        def report(step: Step | ReadingRecorded | Delta) -> None:
            if isinstance(step, Delta):
                relay(step)
            else:
                consumer.append([step], self.seq)

        try:
            result = runner(self._request(consumer.log), report, self.halt)
        except Replaced:
            raise
        except Exception as error:  # noqa: BLE001 - the run must be closed whatever went wrong
            structlog.get_logger().exception("the runner failed")
            usage = usage_so_far(consumer.log, self.started.run)
            result = Result(outcome="crash", error=f"Fleetlog could not finish the run: {error}", usage=usage)
        return RunFinished(
            agent=self.started.agent,
            run=self.started.run,
            outcome=result.outcome,
            usage=result.usage,
            model=result.model,
            reply=Text.of(result.reply) if result.outcome == "ok" else None,
            error=Text.of(result.error) if result.error else None,
            drained=result.outcome == "interrupted",
        )

    def _request(self, log: Log) -> Request:
        # The runner gets what the log holds, secrets masked, so a receipt shows the very prompt that was sent.
        prompt = self.started.prompt
        parts = strings(log, (*prompt.system, *prompt.user))
        return Request(
            run=self.started.run,
            system="".join(parts[: len(prompt.system)]),
            user="".join(parts[len(prompt.system) :]),
            workdir=Path(self.started.workdir),
            env=self.env,
            scratch=self.scratch,
            timeout=self.settings.timeout,
            silence=self.settings.silence,
            model=self.started.model,
            command=self.settings.command,
            max_turns=self.max_turns,
        )


def usage_so_far(log: Log, run: str) -> Usage:
    usage = Usage()
    for record in scan(log, Selection(streams=[run_stream(run)], types=["run.usage"])):
        if isinstance(record.event, UsageReported):
            usage = record.event.usage
    return usage
