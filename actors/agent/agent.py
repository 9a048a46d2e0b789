"""An agent: it answers each conversation in order, works its jobs beside them, and closes each exactly once."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Protocol
from zoneinfo import ZoneInfo

import structlog

from fleetlog.actors.agent.approval_gate import ApprovalGate
from fleetlog.actors.agent.run import FinishedRun, Run
from fleetlog.actors.agent.run_plan import RunPlan, RunPlanner
from fleetlog.actors.agent.runners.protocol import Runner
from fleetlog.actors.agent.sidecars.pool import SidecarPool
from fleetlog.actors.host.processes import end_marked
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.workloads import engine_of
from fleetlog.actors.operations.runs.receipts import usage_so_far
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, Consumer
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.errors import ActorReplaced, Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.live import DeltaPosition, TextDelta
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.budget.caps import CapReached
from fleetlog.events.rules.chat import replies, turns
from fleetlog.events.rules.chat.inbox import Inbox, Job, Turn
from fleetlog.events.rules.fleet.configuration import PromptFiles
from fleetlog.events.rules.scheduling import jobs, spending, workflow_endings
from fleetlog.events.rules.scheduling.admission import cap_alert
from fleetlog.events.runs import Outcome, RunFinished, RunResumed, RunStarted
from fleetlog.events.settings import AgentSettings, RunnerName
from fleetlog.events.text import Text


class HeadNode(Protocol):
    """What an agent needs of the head node, beside the log."""

    def begin_run(self, agent: str, append: AppendRequest) -> RunInputs: ...

    def relay(self, delta: TextDelta, ordinal: DeltaPosition) -> None: ...


class Agent:
    def __init__(
        self, name: str, instance: Instance, consumer: Consumer, head: HeadNode, runners: Mapping[RunnerName, Runner]
    ) -> None:
        self._name = name
        self._instance = instance
        self._consumer = consumer
        self._head = head
        self._runners = runners
        self._scheduler = fold_scheduler_state(consumer.folds)
        self._inbox = consumer.folds.add(Inbox(name))
        self._planner = RunPlanner(instance, self._scheduler, consumer.folds.add(PromptFiles()), self._inbox)
        self._runs: dict[str, Run] = {}
        self._woke = consumer.now()

    @property
    def _settings(self) -> AgentSettings | None:
        return jobs.settings_of(self._scheduler, self._name)

    def act(self) -> timedelta | None:
        consumer, inbox, fleet = self._consumer, self._inbox, self._scheduler.settings.fleet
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
        consumer, scheduler = self._consumer, self._scheduler
        if not (run := self._runs.get(str(work.run))):
            self._recover(work)
            return LONGEST_WAIT
        if family := scheduler.board.workflows.families.get(str(work.run)):
            run.delegated = family.delegated
        if work.stopped or not self._settings:
            run.cancel("stopped", turns.STOPPED if work.stopped else "The agent was removed.")
        elif isinstance(work, Job):
            consumer.decide(lambda: jobs.keep_claim(scheduler, work.assigned, consumer.now()), work.started)
            if due := jobs.renewal_due(scheduler, work.assigned, consumer.now()):
                return due - consumer.now()
            if work.assigned.claim not in scheduler.board.let_go:
                run.is_wanted = work.assigned.task in scheduler.board.tasks
                run.cancel("stopped", f"Its claim on {work.assigned.task} ended while it ran.")
        return LONGEST_WAIT

    def _recover(self, work: Turn | Job) -> None:
        """Close a run that an earlier life of this agent left open."""
        run = str(work.run)
        end_marked({FLEET_MARK: self._instance.id, "FLEETLOG_RUN": run})
        engine = engine_of(self._scheduler.settings)
        SidecarPool(self._instance, self._consumer.log, engine, self._consumer.name, work.started).sweep()
        if self._settings and self._settings.sandbox == "container":
            engine.remove({"fleet": self._instance.id, "run": run})
        ApprovalGate(self._consumer, self._name, run, work.started).withdraw()
        usage, error = usage_so_far(self._consumer.log, run), Text.of("The agent's process ended during the run.")
        self._finish(
            work, FinishedRun(RunFinished(agent=self._name, run=run, outcome="interrupted", usage=usage, error=error))
        )

    def _drain(self, left: timedelta, patience: timedelta) -> timedelta | None:
        if not self._runs:
            return None
        if left > timedelta(0):
            return min(left, patience)
        for run in self._runs.values():
            run.cancel("interrupted", "The fleet was stopped during the run. The work goes on after the next `up`.")
        return patience

    def _start(self, work: Turn | Job) -> None:
        consumer, plan, inputs = self._consumer, None, None

        def rule() -> list[Event]:
            nonlocal plan
            plan, events = self._opening(work)
            return events

        def append(decided: AppendRequest) -> list[Record]:
            nonlocal inputs
            if not plan:
                return consumer.log.append(decided)
            inputs = self._head.begin_run(self._name, decided)
            return inputs.records

        try:
            records = consumer.decide(rule, work.seq, append)
        except Refused as refusal:
            consumer.decide(partial(self._give_up, work, "missing", str(refusal)), work.seq)
            return
        if plan and inputs and isinstance(started := records[0].event, RunStarted):
            run = self._runs[started.run] = Run(records[0].seq, plan, inputs, self._instance)
            consumer.spawn(partial(self._perform, work, run))

    def _opening(self, work: Turn | Job) -> tuple[RunPlan | None, list[Event]]:
        scheduler, inbox, own, now = self._scheduler, self._inbox, self._settings, self._consumer.now()
        if isinstance(work, Turn):
            if not own or not turns.may_start(inbox, scheduler.control, work):
                return None, []
        elif work.seq not in inbox.jobs or work.run:
            return None, []
        elif turned_down := jobs.turn_down(scheduler, work, now):
            return None, turned_down
        elif own and not work.assigned.in_workflow and jobs.running(inbox) >= own.jobs:
            return None, []  # a run that has let go of its task is still ending
        if not isinstance(plan := self._planner.of(work, now), CapReached):
            resumed = [RunResumed(run=plan.started.run, earlier=plan.resumes)] if plan.resumes else []
            reserved = spending.reserve(scheduler, plan.started, plan.allowance)
            return plan, [plan.started, *reserved, *resumed]
        if plan.for_now:
            return None, []
        reason = f"No run may start: {plan.reason}. Raise that cap, or wait for midnight."
        return None, [*self._give_up(work, "capped", reason), *cap_alert(scheduler, plan, self._name, now)]

    def _perform(self, work: Turn | Job, run: Run) -> None:
        name, zone = run.plan.started.run, ZoneInfo(self._scheduler.settings.timezone)
        with structlog.contextvars.bound_contextvars(run=name, seq=run.seq), suppress(ActorReplaced):
            structlog.get_logger().info("run started", runner=run.plan.runner)
            ended = run.perform(self._runners[run.plan.runner], self._consumer, self._head.relay, zone)
            with self._consumer.lock:
                del self._runs[name]
                self._finish(work, ended)

    def _finish(self, work: Turn | Job, ended: FinishedRun) -> None:
        scheduler, finished = self._scheduler, ended.finished

        def rule() -> list[Event]:
            if not any(still.run == finished.run for still in self._inbox.work):
                return []
            now, task = self._consumer.now(), work.assigned.task if isinstance(work, Job) else None
            # Settled first, so that a repeating task's next round does not begin with this round's cost.
            spent = spending.settle(scheduler, finished, task, ended.backend, ended.retry_at, now)
            orphans = workflow_endings.orphans(scheduler, finished)
            if isinstance(work, Turn):
                posted = replies.deliver(work.message, ended.enclosed, scheduler.settings) if ended.enclosed else []
                return [*spent, *turns.finish(self._inbox, finished, self._settings), *posted, *orphans]
            settled = jobs.settle(
                scheduler,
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
        return jobs.give_up(self._scheduler, work, Text.of(reason), self._consumer.now())
