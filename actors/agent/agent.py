"""An agent: it answers each conversation in order, works its jobs beside them, and closes each exactly once."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Protocol
from zoneinfo import ZoneInfo

import structlog

from fleetlog.actors.agent.approval_gate import Asking
from fleetlog.actors.agent.run import Ended, Run
from fleetlog.actors.agent.run_plan import Opening, Openings
from fleetlog.actors.agent.runners.protocol import Runner
from fleetlog.actors.agent.sidecars.pool import Keeper
from fleetlog.actors.host.processes import end_marked
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.workloads import engine_of
from fleetlog.actors.operations.runs.receipts import usage_so_far
from fleetlog.actors.operations.scheduler_state import situation_of
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, Consumer
from fleetlog.actors.runtime.run_inputs import Briefing
from fleetlog.events.errors import Refused, Replaced
from fleetlog.events.event import Event, Record
from fleetlog.events.live import Delta, Ordinal
from fleetlog.events.log.protocol import Append
from fleetlog.events.rules.budget.caps import Capped
from fleetlog.events.rules.chat import replies, turns
from fleetlog.events.rules.chat.inbox import Inbox, Job, Turn
from fleetlog.events.rules.fleet.configuration import Files
from fleetlog.events.rules.scheduling import jobs, spending, workflow_endings
from fleetlog.events.rules.scheduling.admission import cap_alert
from fleetlog.events.runs import Outcome, RunFinished, RunResumed, RunStarted
from fleetlog.events.settings import AgentSettings, RunnerName
from fleetlog.events.text import Text


class Head(Protocol):
    """What an agent needs of the head node, beside the log."""

    def begin_run(self, agent: str, append: Append) -> Briefing: ...

    def relay(self, delta: Delta, ordinal: Ordinal) -> None: ...


class Agent:
    def __init__(
        self, name: str, instance: Instance, consumer: Consumer, head: Head, runners: Mapping[RunnerName, Runner]
    ) -> None:
        self._name = name
        self._instance = instance
        self._consumer = consumer
        self._head = head
        self._runners = runners
        self._situation = situation_of(consumer.folds)
        self._inbox = consumer.folds.add(Inbox(name))
        self._openings = Openings(instance, self._situation, consumer.folds.add(Files()), self._inbox)
        self._runs: dict[str, Run] = {}
        self._woke = consumer.now()

    @property
    def _settings(self) -> AgentSettings | None:
        return jobs.settings_of(self._situation, self._name)

    def act(self) -> timedelta | None:
        consumer, inbox, fleet = self._consumer, self._inbox, self._situation.settings.fleet
        patience = min([LONGEST_WAIT, *(self._watch(work) for work in inbox.work if work.run)])
        consumer.decide(lambda: turns.close_unwanted(inbox, self._settings))
        waiting: list[Turn | Job] = [*turns.next_turns(inbox, consumer.control.held)]
        waiting += [job for job in inbox.jobs.values() if not job.run]
        for work in waiting:
            consumer.handle(work.seq, partial(self._start, work), partial(self._give_up, work, "crash"))
        if since := consumer.stopping_since:
            return self._drain(since + fleet.drain - consumer.now(), patience)
        if inbox.work:
            return patience
        awake_for = max(self._woke, inbox.last_active or self._woke) + fleet.sleep_after - consumer.now()
        return awake_for if self._settings and awake_for > timedelta(0) else None

    def _watch(self, work: Turn | Job) -> timedelta:
        """Look after an open run, and return how long it can be left alone."""
        consumer, situation = self._consumer, self._situation
        if not (run := self._runs.get(str(work.run))):
            self._recover(work)
            return LONGEST_WAIT
        if family := situation.board.workflows.families.get(str(work.run)):
            run.delegated = family.delegated
        if work.stopped or not self._settings:
            run.halt("stopped", turns.STOPPED if work.stopped else "The agent was removed.")
        elif isinstance(work, Job):
            consumer.decide(lambda: jobs.keep_claim(situation, work.assigned, consumer.now()), work.started)
            if due := jobs.renewal_due(situation, work.assigned, consumer.now()):
                return due - consumer.now()
            if work.assigned.claim not in situation.board.let_go:
                run.is_wanted = work.assigned.task in situation.board.tasks
                run.halt("stopped", f"Its claim on {work.assigned.task} ended while it ran.")
        return LONGEST_WAIT

    def _recover(self, work: Turn | Job) -> None:
        """Close a run that an earlier life of this agent left open."""
        run = str(work.run)
        end_marked({FLEET_MARK: self._instance.id, "FLEETLOG_RUN": run})
        engine = engine_of(self._situation.settings)
        Keeper(self._instance, self._consumer.log, engine, self._consumer.name, work.started).sweep()
        if self._settings and self._settings.sandbox == "container":
            engine.remove({"fleet": self._instance.id, "run": run})
        Asking(self._consumer, self._name, run, work.started).withdraw()
        usage, error = usage_so_far(self._consumer.log, run), Text.of("The agent's process ended during the run.")
        self._finish(
            work, Ended(RunFinished(agent=self._name, run=run, outcome="interrupted", usage=usage, error=error))
        )

    def _drain(self, left: timedelta, patience: timedelta) -> timedelta | None:
        if not self._runs:
            return None
        if left > timedelta(0):
            return min(left, patience)
        for run in self._runs.values():
            run.halt("interrupted", "The fleet was stopped during the run. The work goes on after the next `up`.")
        return patience

    def _start(self, work: Turn | Job) -> None:
        consumer, opening, briefing = self._consumer, None, None

        def rule() -> list[Event]:
            nonlocal opening
            opening, events = self._opening(work)
            return events

        def append(decided: Append) -> list[Record]:
            nonlocal briefing
            if not opening:
                return consumer.log.append(decided)
            briefing = self._head.begin_run(self._name, decided)
            return briefing.records

        try:
            records = consumer.decide(rule, work.seq, append)
        except Refused as refusal:
            consumer.decide(partial(self._give_up, work, "missing", str(refusal)), work.seq)
            return
        if opening and briefing and isinstance(started := records[0].event, RunStarted):
            run = self._runs[started.run] = Run(records[0].seq, opening, briefing, self._instance)
            consumer.beside(partial(self._perform, work, run))

    def _opening(self, work: Turn | Job) -> tuple[Opening | None, list[Event]]:
        situation, inbox, own, now = self._situation, self._inbox, self._settings, self._consumer.now()
        if isinstance(work, Turn):
            if not own or not turns.may_start(inbox, situation.control, work):
                return None, []
        elif work.seq not in inbox.jobs or work.run:
            return None, []
        elif turned_down := jobs.turn_down(situation, work, now):
            return None, turned_down
        elif own and not work.assigned.in_workflow and jobs.running(inbox) >= own.jobs:
            return None, []  # a run that has let go of its task is still ending
        if not isinstance(opening := self._openings.of(work, now), Capped):
            resumed = [RunResumed(run=opening.started.run, earlier=opening.resumes)] if opening.resumes else []
            reserved = spending.reserve(situation, opening.started, opening.allowance)
            return opening, [opening.started, *reserved, *resumed]
        if opening.for_now:
            return None, []
        reason = f"No run may start: {opening.reason}. Raise that cap, or wait for midnight."
        return None, [*self._give_up(work, "capped", reason), *cap_alert(situation, opening, self._name, now)]

    def _perform(self, work: Turn | Job, run: Run) -> None:
        name, zone = run.opening.started.run, ZoneInfo(self._situation.settings.timezone)
        with structlog.contextvars.bound_contextvars(run=name, seq=run.seq), suppress(Replaced):
            structlog.get_logger().info("run started", runner=run.opening.runner)
            ended = run.perform(self._runners[run.opening.runner], self._consumer, self._head.relay, zone)
            with self._consumer.lock:
                del self._runs[name]
                self._finish(work, ended)

    def _finish(self, work: Turn | Job, ended: Ended) -> None:
        situation, finished = self._situation, ended.finished

        def rule() -> list[Event]:
            if not any(still.run == finished.run for still in self._inbox.work):
                return []
            now, task = self._consumer.now(), work.assigned.task if isinstance(work, Job) else None
            # Settled first, so that a repeating task's next round does not begin with this round's cost.
            spent = spending.settle(situation, finished, task, ended.backend, ended.retry_at, now)
            orphans = workflow_endings.orphans(situation, finished)
            if isinstance(work, Turn):
                posted = replies.deliver(work.message, ended.enclosed, situation.settings) if ended.enclosed else []
                return [*spent, *turns.finish(self._inbox, finished, self._settings), *posted, *orphans]
            settled = jobs.settle(
                situation,
                work.assigned,
                finished,
                ended.words,
                now,
                progressed=ended.progressed,
                delivered=ended.delivered,
            )
            return [*spent, finished, *settled, *orphans]

        for record in self._consumer.decide(rule, work.started):
            if isinstance(record.event, RunFinished):
                logger = structlog.get_logger().bind(run=finished.run, seq=record.seq, outcome=finished.outcome)
                (logger.info if finished.outcome == "ok" else logger.warning)("run finished")

    def _give_up(self, work: Turn | Job, outcome: Outcome, reason: str) -> list[Event]:
        if work.run or work not in self._inbox.work:
            return []
        if isinstance(work, Turn):
            return turns.fail(work, outcome, Text.of(reason))
        return jobs.give_up(self._situation, work, Text.of(reason), self._consumer.now())
