"""The simulation behind `budget whatif`: a past period, judged again under other settings."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events.budget import QuotaReadingRecorded, RunCostCharged, RunCostSettled
from fleetlog.events.event import Record
from fleetlog.events.money import RowWithCost
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.budget.availability import account_in, with_model
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.origins import spender_for_task, tier_of
from fleetlog.events.rules.fleet.models import backend_name
from fleetlog.events.rules.scheduling.admission import admit, passes, verdict_on
from fleetlog.events.rules.scheduling.block_reasons import block_reason_of
from fleetlog.events.rules.scheduling.heartbeat import eligible_agents
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.ready import ready_tasks
from fleetlog.events.runs import RunFinished, RunStarted, Usage
from fleetlog.events.settings import Settings, SettingsChanged
from fleetlog.events.tasks import SCRIPTS


class WhatIfRunOutcome(RowWithCost, frozen=True, kw_only=True):
    """What the other settings would have done with a run, or with a task that was held back and never got one."""

    run: str | None
    task: str | None
    agent: str
    started: datetime | None
    change: Literal["same", "held", "earlier", "let through"] = "same"
    time: datetime  # at which the other settings decide so
    reason: str | None = None


class WhatIfSimulation(Struct):
    """A replay in which the real states and the simulated ones follow the same events side by side."""

    real: SchedulerState
    other: SchedulerState
    settings: Settings  # the other settings, whose gate and caps are simulated
    judged: dict[str, WhatIfRunOutcome] = field(default_factory=dict)  # by run
    let_through: dict[str, WhatIfRunOutcome] = field(default_factory=dict)  # by task, until it runs
    _held_starts: set[int] = field(default_factory=set)
    _spared: dict[tuple[str, str], float] = field(default_factory=dict)  # percent of each account's window

    def __post_init__(self) -> None:
        self._override_settings()

    def apply(self, record: Record) -> None:
        event = record.event
        simulated = record
        match event:
            case RunStarted() if event.agent != SCRIPTS:
                self._judge(record, event)
            case RunFinished() if event.run in self.judged:
                self.judged[event.run] = replace(self.judged[event.run], **event.usage.figures)
            case QuotaReadingRecorded():
                simulated = replace(record, event=self._without_held_runs(record, event))
        is_spared = isinstance(event, RunCostCharged | RunCostSettled) and self._is_held(event.run)
        _feed(self.real, record)
        if not is_spared:
            _feed(self.other, simulated)
        if isinstance(event, SettingsChanged):
            self._override_settings()

    def look(self, now: datetime) -> None:
        """Note the tasks that the real gate or caps block now, and that the other settings would let through.

        The quota that held runs would have saved does not count here, or a moment's room would let a whole backlog
        through.
        """
        real = self.real
        answers: dict[object, str | None] = {}
        locks = TaskFileLocks(real.board, now)
        with_other_settings = replace(real, settings_state=self.other.settings_state)
        for task in ready_tasks(real.board, real.settings, now) if real.control.may_start else ():
            if task.spec.script or task.spec.reminder or task.id in self.let_through:
                continue
            kind = (task.spec.list, tier_of(task), task.fallback_index, task.usage)
            if kind not in answers:
                agents = eligible_agents(real, task)
                was_held = not any(admit(real, task, agent, now).verdict for agent in agents)
                admitted = (agent for agent in agents if admit(with_other_settings, task, agent, now).verdict)
                answers[kind] = next(admitted, None) if was_held else None
            if not (agent := answers[kind]):
                continue
            held = block_reason_of(real, task, locks, now)
            if held and not block_reason_of(with_other_settings, task, locks, now):
                self.let_through[task.id] = WhatIfRunOutcome(
                    run=None,
                    task=task.id,
                    agent=agent,
                    started=None,
                    change="let through",
                    time=now,
                    reason=held.reason,
                    **Usage().figures,
                )

    def _is_held(self, run: str) -> bool:
        return run in self.judged and self.judged[run].change == "held"

    def _judge(self, record: Record, started: RunStarted) -> None:
        other = self.other
        now = record.time
        task = other.board.tasks.get(started.task or "")
        judged = WhatIfRunOutcome(
            run=started.run, task=started.task, agent=started.agent, started=now, time=now, **Usage().figures
        )
        account = ModelAccount(backend_name(started.runner, started.model), started.account, started.model)
        spender = (
            spender_for_task(other.board, task, started.agent)
            if task
            else RunSpender(agent=started.agent, origin=started.work_origin)
        )
        tier = spender.origin.tier if spender.origin else None
        capped = other.reached_cap(
            replace(spender, is_billed=other.availability.is_billed(started.agent, account)), now
        )
        if earlier := self.let_through.pop(started.task or "", None):
            judged = replace(judged, change="earlier", time=earlier.time, reason=earlier.reason)
        elif capped:
            judged = replace(judged, change="held", reason=capped.reason)
        elif tier and not passes(verdict := verdict_on(other, account, tier, now)):
            judged = replace(judged, change="held", reason=verdict.reason)
        if judged.change == "held":
            self._held_starts.add(record.seq)
        self.judged[started.run] = judged

    def _without_held_runs(self, record: Record, reading: QuotaReadingRecorded) -> QuotaReadingRecorded:
        """Return a reading without what the held runs used. A rise is attributed to the run that reported it."""
        account = account_in(reading)
        key = (with_model(account), reading.window)
        known = self.real.quota.unexpired(account, record.time)
        before = next((each for each in known if (each.window, each.model) == (reading.window, reading.model)), None)
        if not before:
            self._spared[key] = 0
        elif record.cause in self._held_starts:
            self._spared[key] = self._spared.get(key, 0) + reading.utilization - before.utilization
        return replace(reading, utilization=max(reading.utilization - self._spared.get(key, 0), 0))

    def _override_settings(self) -> None:
        """Give the simulated state the real settings, with the gate and the caps of the other ones."""
        real, other = self.real.settings, self.settings
        agents = {
            name: replace(agent_settings, caps=other.agents.get(name, agent_settings).caps)
            for name, agent_settings in real.agents.items()
        }
        self.other.settings_state.settings = replace(real, budget=other.budget, caps=other.caps, agents=agents)


def _feed(scheduler: SchedulerState, record: Record) -> None:
    for name in scheduler.__struct_fields__:
        state = getattr(scheduler, name)
        if record.stream in state.streams:
            state.apply(record)
