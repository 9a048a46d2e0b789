"""An agent: it answers each conversation in order, works its jobs beside them, and closes each exactly once."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol
from zoneinfo import ZoneInfo

import structlog
from msgspec.structs import replace

from fleetlog.actors.agent.approval_gate import ApprovalGate
from fleetlog.actors.agent.run import RunConclusion, RunExecutor, leftovers_list
from fleetlog.actors.agent.run_plan import RunPlanner
from fleetlog.actors.agent.run_snapshots import record_changes
from fleetlog.actors.agent.runners.protocol import CancelToken, Runner
from fleetlog.actors.agent.sessions.mailbox import RunMailbox
from fleetlog.actors.agent.sessions.reading import session_progress_of
from fleetlog.actors.agent.sessions.recalling import recall_conversation
from fleetlog.actors.agent.sidecars.pool import SidecarPool
from fleetlog.actors.agent.spending.guard import SpendGuard
from fleetlog.actors.agent.workdir import prepare_workdir
from fleetlog.actors.host.leftover_files import remove_leftovers
from fleetlog.actors.host.processes import end_marked, find_marked
from fleetlog.actors.host.worktrees.worktree import WorktreeImpossible
from fleetlog.actors.instance.container_options import engine_of
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.operations.runs.receipts import end_of_cut_off_run
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, EventConsumer
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.errors import Refused, StaleActorError
from fleetlog.events.event import Event
from fleetlog.events.live import TextDelta, TextDeltaPosition
from fleetlog.events.log.protocol import AppendRequest, record_at
from fleetlog.events.messages import MessageFailed, MessageRerouted
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.origins import origin_of_turn, spender_for_turn
from fleetlog.events.rules.chat import replies, turns
from fleetlog.events.rules.chat.inbox import Inbox, Job, Turn
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.scheduling import jobs, spending, workflow_endings
from fleetlog.events.rules.scheduling.admission import admit_turn, cap_on_turn, startable_turns
from fleetlog.events.rules.scheduling.budget_alerts import cap_alert
from fleetlog.events.runs import Outcome, RunFinished, RunStarted
from fleetlog.events.settings import AgentSettings, RunnerName
from fleetlog.events.text import Text


class HeadNodeClient(Protocol):
    """What an agent needs of the head node, beside the log."""

    def begin_run(self, agent: str, append: AppendRequest) -> RunInputs: ...

    def relay(self, delta: TextDelta, position: TextDeltaPosition) -> None: ...


class Agent:
    """One agent's actor logic: it starts a run for each message or job, watches it, and records its end."""

    def __init__(
        self,
        name: str,
        instance: Instance,
        consumer: EventConsumer,
        head: HeadNodeClient,
        runners: Mapping[RunnerName, Runner],
    ) -> None:
        self._name = name
        self._instance = instance
        self._consumer = consumer
        self._head_node = head
        self._runners = runners
        self._scheduler = fold_scheduler_state(consumer.folds)
        self._inbox = consumer.folds.add(Inbox(name))
        self._planner = RunPlanner(self._scheduler, consumer.folds.add(PromptFilesState()), self._inbox)
        self._runs: dict[str, RunExecutor] = {}
        self._woke_at = consumer.now()

    @property
    def _settings(self) -> AgentSettings | None:
        return jobs.settings_of(self._scheduler, self._name)

    def act(self) -> timedelta | None:
        """Do what is due, and return how long to wait before the next call. None means that the actor may exit."""
        consumer, inbox = self._consumer, self._inbox
        fleet = self._scheduler.settings.fleet
        timeout = min([LONGEST_WAIT, *(self._watch(work) for work in inbox.work if work.run)])
        consumer.decide(lambda: turns.close_unwanted(inbox, self._settings))
        waiting: list[Turn | Job] = [*startable_turns(self._scheduler, inbox, consumer.now())]
        waiting += [job for job in inbox.jobs.values() if not job.run]
        for work in waiting:
            consumer.handle(work.seq, partial(self._start, work), partial(self._give_up, work, "crash"))
        if since := consumer.stopping_since:
            return self._drain(since + fleet.drain - consumer.now(), timeout)
        if inbox.work:
            resets = (turn.deferred_until - consumer.now() for turn in inbox.turns.values() if turn.deferred_until)
            return min([timeout, *(wait for wait in resets if wait > timedelta(0))])
        awake_for = max(self._woke_at, inbox.last_active or self._woke_at) + fleet.sleep_after - consumer.now()
        return awake_for if self._settings and awake_for > timedelta(0) else None

    def _watch(self, work: Turn | Job) -> timedelta:
        """Look after an open run, and return how long it can be left alone."""
        consumer, scheduler = self._consumer, self._scheduler
        if not (run := self._runs.get(str(work.run))):
            self._recover(work)
            return LONGEST_WAIT
        run.mailbox.offer(self._planner.steers_for(work))
        if work.stopped or not self._settings:
            run.cancel("stopped", turns.STOPPED if work.stopped else "The agent was removed.")
        elif isinstance(work, Job):
            consumer.decide(lambda: jobs.renew_if_due(scheduler, work.assigned, consumer.now()), work.started)
            if due := jobs.renewal_due(scheduler, work.assigned, consumer.now()):
                return due - consumer.now()
            if work.assigned.claim not in scheduler.board.released_claims:
                run.is_wanted = work.assigned.task in scheduler.board.tasks
                run.cancel("stopped", f"Its claim on {work.assigned.task} ended while it ran.")
        return LONGEST_WAIT

    def _recover(self, work: Turn | Job) -> None:
        """Close a run that an earlier incarnation of this actor left open."""
        run = str(work.run)
        marks = {FLEET_MARK: self._instance.id, "FLEETLOG_RUN": run}
        has_died = not find_marked(marks)
        end_marked(marks)
        remove_leftovers(leftovers_list(self._instance, run))
        engine = engine_of(self._scheduler.settings)
        SidecarPool(self._instance, self._consumer.log, engine, self._consumer.name, work.started).sweep()
        if self._settings and self._settings.sandbox == "container":
            engine.remove({"fleet": self._instance.id, "run": run})
        ApprovalGate(self._consumer, self._name, run, work.started).withdraw()
        record_changes(self._instance, run, lambda step: self._consumer.append([step], work.started), has_died=has_died)
        finished = end_of_cut_off_run(self._consumer.log, self._name, run, "The agent's process ended during the run.")
        finished = replace(finished, session=session_progress_of(self._consumer.log, run))
        self._finish(work, RunConclusion(finished))

    def _drain(self, time_left: timedelta, timeout: timedelta) -> timedelta | None:
        """Give open runs the time that is left before the fleet stops, and then cancel them."""
        if not self._runs:
            return None
        if time_left > timedelta(0):
            return min(time_left, timeout)
        for run in self._runs.values():
            run.cancel("interrupted", "The fleet was stopped during the run. The work goes on after the next `up`.")
        return timeout

    def _start(self, work: Turn | Job) -> None:
        try:
            self._consumer.folds.retry_on_conflict(partial(self._try_to_start, work))
        except Refused as refusal:
            is_lasting = isinstance(refusal, WorktreeImpossible)
            self._consumer.decide(
                partial(self._give_up, work, "missing", str(refusal), is_lasting=is_lasting), work.seq
            )

    def _try_to_start(self, work: Turn | Job) -> None:
        """Gather a run's inputs, decide on them, and append its start. Raises VersionConflict."""
        consumer = self._consumer
        now = consumer.now()
        if (refusal := self._refusal(work, now)) is not None:
            consumer.folds.commit(consumer.request(refusal, work.seq))
            return
        recall_conversation(consumer.log, self._inbox, work)
        workdir = prepare_workdir(self._instance, self._planner, work)
        plan = self._planner.plan(work, workdir, now)
        inputs = self._head_node.begin_run(self._name, consumer.request(self._planner.start_events(plan), work.seq))
        consumer.folds.apply_appended(inputs.records)
        seq = inputs.records[0].seq
        mailbox = RunMailbox(consumer, plan.started, seq, self._scheduler.board, self._inbox)
        append = partial(consumer.append, cause=seq)
        guard = SpendGuard(
            plan.spender,
            plan.account,
            self._scheduler,
            consumer.folds,
            consumer.lock,
            append,
            consumer.now,
            CancelToken(),
        )
        run = self._runs[plan.started.run] = RunExecutor(seq, plan, inputs, self._instance, mailbox, guard)
        consumer.spawn(partial(self._perform, work, run))

    def _refusal(self, work: Turn | Job, now: datetime) -> list[Event] | None:
        """Return None if a run may start, and otherwise the events that say why not. No events means later."""
        scheduler, inbox = self._scheduler, self._inbox
        agent_settings = self._settings
        if isinstance(work, Turn):
            return (
                self._budget_refusal(work, now)
                if agent_settings and work in startable_turns(scheduler, inbox, now)
                else []
            )
        if work.seq not in inbox.jobs or work.run:
            return []
        if any(job.run and job.assigned.task == work.assigned.task for job in inbox.jobs.values()):
            return []  # the task's last run is still ending, and has its session and its scratch folder
        if turned_down := jobs.turn_down(scheduler, work, now):
            return turned_down
        if agent_settings and not work.assigned.in_workflow and jobs.count_running(inbox) >= agent_settings.jobs:
            return []  # a run that has released its task is still ending
        return None

    def _budget_refusal(self, turn: Turn, now: datetime) -> list[Event] | None:
        if not (cap := cap_on_turn(self._scheduler, turn, now)):
            found = admit_turn(self._scheduler, turn, now)
            if not found or found.fallback_index <= turn.fallback_index:
                return None
            return [MessageRerouted(agent=self._name, message=turn.seq, fallback_index=found.fallback_index)]
        reason = f"No run may start: {cap.reason}. Raise that cap with {cap.fix}"
        failed = self._give_up(turn, "capped", f"{reason}, or wait for midnight." if cap.until else f"{reason}.")
        if cap.scope == "origin":  # its one alert stands for all that it is refused
            failed = [event for event in failed if isinstance(event, MessageFailed)]
        return [*failed, *cap_alert(self._scheduler, cap, spender_for_turn(turn), now)]

    def _perform(self, work: Turn | Job, run: RunExecutor) -> None:
        """Perform a run in its own thread, and record its end."""
        name = run.plan.started.run
        zone = ZoneInfo(self._scheduler.settings.timezone)
        with structlog.contextvars.bound_contextvars(run=name, seq=run.seq), suppress(StaleActorError), run.held:
            structlog.get_logger().info("run started", runner=run.plan.runner)
            ended = run.perform(self._runners[run.plan.runner], self._consumer, self._head_node.relay, zone)
            with self._consumer.lock:
                del self._runs[name]
                self._finish(work, ended)

    def _finish(self, work: Turn | Job, ended: RunConclusion) -> None:
        """Record a run's end with all that follows from it, unless it is closed already."""
        scheduler = self._scheduler
        finished = ended.finished
        start = record_at(self._consumer.log, work.started or 0)
        if not (start and isinstance(started := start.event, RunStarted)):
            return

        def rule() -> list[Event]:
            if not any(each.run == finished.run for each in self._inbox.work):
                return []
            now = self._consumer.now()
            # Settled first, so that a repeating task's next round does not begin with this round's cost.
            spent = spending.settle(scheduler, started, finished, ended.of_account, now)
            if ended.cap:
                spent += cap_alert(scheduler, ended.cap, RunSpender(agent=self._name, origin=started.work_origin), now)
            orphans = workflow_endings.handle_orphans(scheduler, finished)
            if isinstance(work, Turn):
                content = ended.reply_content
                posted = (
                    replies.deliver(work.message, origin_of_turn(work), content, scheduler.settings) if content else []
                )
                return [*spent, *turns.finish(self._inbox, finished, scheduler.settings, now), *posted, *orphans]
            settled = jobs.settle(
                scheduler,
                work.assigned,
                finished,
                ended.signals,
                now,
                progressed=ended.progressed,
                delivered=ended.delivered,
                setback=ended.setback,
            )
            of_worktree = jobs.due_of_worktree(scheduler, work.assigned, ended.of_worktree, now)
            return [*spent, finished, *of_worktree, *settled, *orphans]

        for record in self._consumer.decide(rule, work.started):
            if isinstance(record.event, RunFinished):
                logger = structlog.get_logger().bind(run=finished.run, seq=record.seq, outcome=finished.outcome)
                (logger.info if finished.outcome == "ok" else logger.warning)("run finished")

    def _give_up(self, work: Turn | Job, outcome: Outcome, reason: str, *, is_lasting: bool = False) -> list[Event]:
        """Return the events that fail a message or a job which has no run."""
        if work.run or work not in self._inbox.work:
            return []
        if isinstance(work, Turn):
            return turns.fail(self._inbox, work, outcome, Text.of(reason))
        return jobs.give_up(self._scheduler, work, Text.of(reason), self._consumer.now(), is_lasting=is_lasting)
