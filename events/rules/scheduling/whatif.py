"""A past period, judged again under other settings. The real states and the supposed ones follow it side by side."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events.budget import ReadingRecorded, RunReserved, RunSettled
from fleetlog.events.event import Record
from fleetlog.events.rules.budget.caps import CapReached
from fleetlog.events.rules.scheduling.admission import admit, passes, tier_of, verdict_on
from fleetlog.events.rules.scheduling.block_reasons import block_reason_of
from fleetlog.events.rules.scheduling.heartbeat import takers
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.claims import FileLocks
from fleetlog.events.rules.tasks.ready import ready_tasks
from fleetlog.events.runs import RunFinished, RunStarted
from fleetlog.events.settings import Settings, SettingsChanged
from fleetlog.events.tasks import SCRIPTS


class RejudgedRun(Struct, kw_only=True):
    """A run, or a task that was held back and never got one."""

    run: str | None
    task: str | None
    agent: str
    started: datetime | None
    change: Literal["same", "held", "earlier", "let through"] = "same"
    time: datetime  # at which the other settings decide so
    reason: str | None = None
    cost_usd: float | None = None


class WhatIfSimulation(Struct):
    real: SchedulerState
    other: SchedulerState
    settings: Settings  # whose gate and caps are supposed
    judged: dict[str, RejudgedRun] = field(default_factory=dict)  # by run
    let_through: dict[str, RejudgedRun] = field(default_factory=dict)  # by task, until it runs
    _held_starts: set[int] = field(default_factory=set)
    _spared: dict[tuple[str, str], float] = field(default_factory=dict)  # percent of each backend's window

    def __post_init__(self) -> None:
        self._suppose()

    def apply(self, record: Record) -> None:
        event, supposed = record.event, record
        match event:
            case RunStarted() if event.agent != SCRIPTS:
                self._judge(record, event)
            case RunFinished() if event.run in self.judged:
                self.judged[event.run].cost_usd = event.usage.cost_usd
            case ReadingRecorded():
                supposed = replace(record, event=self._without_held_runs(record, event))
        is_spared = isinstance(event, RunReserved | RunSettled) and self._is_held(event.run)
        _feed(self.real, record)
        if not is_spared:
            _feed(self.other, supposed)
        if isinstance(event, SettingsChanged):
            self._suppose()

    def look(self, now: datetime) -> None:
        """Note the tasks that the gate or a cap holds, and would not.

        What held runs spared does not count here, or a moment's room would let a whole backlog through.
        """
        real, answers = self.real, dict[object, str | None]()
        locks, eased = FileLocks(real.board, now), replace(real, setup=self.other.setup)
        for task in ready_tasks(real.board, now) if real.control.may_start else ():
            if task.spec.script or task.id in self.let_through:
                continue
            if (kind := (task.spec.list, tier_of(task), task.fallback_index, task.usd, task.tokens)) not in answers:
                agents = takers(real, task)
                was_held = not any(admit(real, task, agent, now).verdict for agent in agents)
                answers[kind] = next((a for a in agents if was_held and admit(eased, task, a, now).verdict), None)
            if (
                (agent := answers[kind])
                and (held := block_reason_of(real, task, locks, now))
                and not block_reason_of(eased, task, locks, now)
            ):
                self.let_through[task.id] = RejudgedRun(
                    run=None,
                    task=task.id,
                    agent=agent,
                    started=None,
                    change="let through",
                    time=now,
                    reason=held.reason,
                )

    def _is_held(self, run: str) -> bool:
        return run in self.judged and self.judged[run].change == "held"

    def _judge(self, record: Record, started: RunStarted) -> None:
        other, now, task = self.other, record.time, self.other.board.tasks.get(started.task or "")
        judged = RejudgedRun(run=started.run, task=started.task, agent=started.agent, started=now, time=now)
        allowed = other.allowance(started.agent, task, now)
        if earlier := self.let_through.pop(started.task or "", None):
            judged.change, judged.time, judged.reason = "earlier", earlier.time, earlier.reason
        elif isinstance(allowed, CapReached) and not allowed.for_now:
            judged.change, judged.reason = "held", allowed.reason
        elif task and not passes(verdict := verdict_on(other, started.runner, tier_of(task), now)):
            judged.change, judged.reason = "held", verdict.reason
        if judged.change == "held":
            self._held_starts.add(record.seq)
        self.judged[started.run] = judged

    def _without_held_runs(self, record: Record, reading: ReadingRecorded) -> ReadingRecorded:
        """A rise is put down to the run that reported it."""
        key, current = (reading.backend, reading.window), self.real.quota.current(reading.backend, record.time)
        if not (before := next((each for each in current if each.window == reading.window), None)):
            self._spared[key] = 0
        elif record.cause in self._held_starts:
            self._spared[key] = self._spared.get(key, 0) + reading.utilization - before.utilization
        return replace(reading, utilization=max(reading.utilization - self._spared.get(key, 0), 0))

    def _suppose(self) -> None:
        then, other = self.real.settings, self.settings
        agents = {name: replace(own, caps=other.agents.get(name, own).caps) for name, own in then.agents.items()}
        self.other.setup.settings = replace(then, budget=other.budget, caps=other.caps, agents=agents)


def _feed(scheduler: SchedulerState, record: Record) -> None:
    for name in scheduler.__struct_fields__:
        if record.stream in (state := getattr(scheduler, name)).streams:
            state.apply(record)
