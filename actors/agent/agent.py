"""An agent: it answers each of its conversations in order, and closes every message exactly once."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Protocol
from zoneinfo import ZoneInfo

import msgspec
import structlog

from fleetlog.actors.agent.run import Run, usage_so_far
from fleetlog.actors.agent.runners.protocol import Halt, Runner
from fleetlog.actors.host.git import current_commit
from fleetlog.actors.host.processes import end_marked
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, Consumer
from fleetlog.actors.runtime.log_actor import Briefing
from fleetlog.events.errors import Refused, Replaced
from fleetlog.events.event import Event
from fleetlog.events.live import Delta
from fleetlog.events.log.protocol import Selection
from fleetlog.events.release import RELEASE
from fleetlog.events.rules import turns
from fleetlog.events.rules.inbox import Inbox, Turn
from fleetlog.events.rules.prompt import Wording, message_prompt, recent, system_prompt
from fleetlog.events.rules.setup import Files
from fleetlog.events.runs import Outcome, RunFinished, RunStarted, run_id
from fleetlog.events.settings import AgentSettings, RunnerName
from fleetlog.events.text import Text

WORDING = msgspec.convert(tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8")), Wording)


class Head(Protocol):
    """What an agent needs of the head node, beside the log."""

    def brief(self, agent: str, unseen: Selection) -> Briefing: ...

    def relay(self, delta: Delta) -> None: ...


def in_thread(work: Callable[[], None]) -> None:
    Thread(target=work, daemon=True).start()


class Agent:
    def __init__(
        self,
        name: str,
        instance: Instance,
        consumer: Consumer,
        head: Head,
        runners: Mapping[RunnerName, Runner],
        beside: Callable[[Callable[[], None]], None] = in_thread,
    ) -> None:
        self._name = name
        self._instance = instance
        self._consumer = consumer
        self._head = head
        self._runners = runners
        self._beside = beside
        self._files = consumer.folds.add(Files())
        self._inbox = consumer.folds.add(Inbox(name))
        self._runs: dict[str, Run] = {}
        self._woke = consumer.now()

    @property
    def _settings(self) -> AgentSettings | None:
        return self._consumer.setup.settings.agents.get(self._name)

    def act(self) -> timedelta | None:
        consumer, fleet = self._consumer, self._consumer.setup.settings.fleet
        for turn in self._inbox.running:
            self._watch(turn)
        consumer.decide(lambda: turns.close_unwanted(self._inbox, self._settings))
        if since := consumer.control.stopping_since:
            return self._drain(since + fleet.drain - consumer.now())
        if not consumer.control.paused:
            for turn in turns.next_turns(self._inbox):
                consumer.handle(turn.seq, partial(self._start, turn), partial(self._give_up, turn, "crash"))
        if self._inbox.turns:
            return LONGEST_WAIT
        awake_for = max(self._woke, self._inbox.last_active or self._woke) + fleet.sleep_after - consumer.now()
        return awake_for if self._settings and awake_for > timedelta(0) else None

    def _watch(self, turn: Turn) -> None:
        if turn.run not in self._runs:
            self._recover(turn)
        elif turn.stopped or not self._settings:
            self._runs[turn.run].halt("stopped", turns.STOPPED if turn.stopped else "The agent was removed.")

    def _recover(self, turn: Turn) -> None:
        """Close a run that an earlier life of this agent left open."""
        run = str(turn.run)
        end_marked({FLEET_MARK: self._instance.id, "FLEETLOG_RUN": run})
        finished = RunFinished(
            agent=self._name,
            run=run,
            outcome="interrupted",
            usage=usage_so_far(self._consumer.log, run),
            error=Text.of("The agent's process ended during the run."),
        )
        self._finish(finished, turn.started)

    def _drain(self, left: timedelta) -> timedelta | None:
        if not self._runs:
            return None
        if left > timedelta(0):
            return left
        for run in self._runs.values():
            run.halt("interrupted", "The fleet was stopped during the run. The work goes on after the next `up`.")
        return LONGEST_WAIT

    def _start(self, turn: Turn) -> None:
        consumer = self._consumer
        try:
            briefing = self._head.brief(self._name, consumer.folds.unseen())
        except Refused as refusal:
            consumer.decide(partial(self._give_up, turn, "missing", str(refusal)), turn.seq)
            return
        consumer.folds.take(briefing.news)
        for record in consumer.decide(partial(self._opening, turn), turn.seq):
            if isinstance(started := record.event, RunStarted) and self._settings:
                run = Run(
                    seq=record.seq,
                    started=started,
                    settings=self._settings,
                    env=briefing.env | self._marks(started),
                    scratch=self._instance.runtime,
                    max_turns=turn.message.max_turns,
                    halt=Halt(),
                )
                self._runs[started.run] = run
                self._beside(partial(self._perform, run, self._runners[turns.backend_for(turn, run.settings).runner]))

    def _opening(self, turn: Turn) -> list[Event]:
        control, settings, own = self._consumer.control, self._consumer.setup.settings, self._settings
        if not own or control.stopping_since or control.paused or turn not in turns.next_turns(self._inbox):
            return []
        backend = turns.backend_for(turn, own)
        history = recent(self._inbox.history.get(turn.message.conversation, []), settings.history, turn.time)
        system = system_prompt(WORDING, self._name, self._files)
        prompt, trimmed = message_prompt(
            WORDING, system, history, turn, ZoneInfo(settings.timezone), own.context_tokens
        )
        workdir = self._instance.workdir(self._name, turn.message.workdir or own.workdir)
        if not (turn.message.workdir or own.workdir):
            workdir.mkdir(parents=True, exist_ok=True)
        started = RunStarted(
            agent=self._name,
            run=run_id(turn.seq, turn.attempts + 1),
            trigger=turn.seq,
            runner=backend.runner,
            model=backend.model,
            release=RELEASE,
            workdir=str(workdir),
            commit=current_commit(workdir),
            prompt=prompt,
            trimmed=trimmed,
        )
        return [started]

    def _marks(self, started: RunStarted) -> dict[str, str]:
        return {
            FLEET_MARK: self._instance.id,
            "FLEETLOG_ROOT": str(self._instance.root),
            "FLEETLOG_AGENT": self._name,
            "FLEETLOG_RUN": started.run,
            # Claude Code would otherwise load every connector of the operator's claude.ai account.
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }

    def _perform(self, run: Run, runner: Runner) -> None:
        with structlog.contextvars.bound_contextvars(run=run.started.run, seq=run.seq), suppress(Replaced):
            structlog.get_logger().info("run started", runner=run.started.runner)
            finished = run.perform(runner, self._consumer, self._head.relay)
            with self._consumer.lock:
                del self._runs[run.started.run]
                self._finish(finished, run.seq)

    def _finish(self, finished: RunFinished, started: int | None) -> None:
        records = self._consumer.decide(lambda: turns.finish(self._inbox, finished, self._settings), started)
        for record in records[:1]:
            logger = structlog.get_logger().bind(run=finished.run, seq=record.seq, outcome=finished.outcome)
            (logger.info if finished.outcome == "ok" else logger.warning)("run finished")

    def _give_up(self, turn: Turn, outcome: Outcome, reason: str) -> list[Event]:
        return [turns.fail(turn, outcome, Text.of(reason))] if turn.seq in self._inbox.turns and not turn.run else []
