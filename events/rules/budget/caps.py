"""Caps on money and tokens. A run reserves the most that it may spend, and settles what it really spent."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from fleetlog.events.budget import BUDGET, RunBudgetReserved, RunCostSettled
from fleetlog.events.event import Record
from fleetlog.events.money import format_usd
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.workflow_state import SubagentTree
from fleetlog.events.runs import Usage
from fleetlog.events.settings import Settings
from fleetlog.events.tasks import SCRIPTS

Unit = Literal["usd", "tokens"]
# Every time zone's midnight falls on a quarter of an hour, so the fold needs no zone.
_QUARTER_S = 900
_QUARTERS_KEPT = 26 * 4


class SpendLedger(Struct):
    """The open reservations, and what each agent spent in about the last day."""

    reserved: dict[str, RunBudgetReserved] = field(default_factory=dict)
    settled: dict[int, dict[str, tuple[float, int]]] = field(default_factory=dict)  # by quarter hour, then by agent

    streams = (BUDGET,)

    def apply(self, record: Record) -> None:
        match record.event:
            case RunBudgetReserved() as reservation:
                self.reserved[reservation.run] = reservation
            case RunCostSettled(run=run, agent=agent, usage=usage):
                self.reserved.pop(run, None)
                quarter = int(record.time.timestamp()) // _QUARTER_S
                if quarter not in self.settled:
                    self.settled = {at: by for at, by in self.settled.items() if at >= quarter - _QUARTERS_KEPT}
                usd, tokens = self.settled.setdefault(quarter, {}).get(agent, (0, 0))
                self.settled[quarter][agent] = usd + (usage.cost_usd or 0), tokens + (usage.tokens or 0)

    def spent(self, unit: Unit, since: datetime, agent: str | None) -> float:
        """Return what an agent, or with None the whole fleet, has spent since a time."""
        first = int(since.timestamp()) // _QUARTER_S
        recent = (by for quarter, by in self.settled.items() if quarter >= first)
        index = 1 if unit == "tokens" else 0
        return sum(pair[index] for by in recent for name, pair in by.items() if agent in (None, name))

    def held(self, unit: Unit, agent: str | None) -> float:
        """Return what the open runs of an agent, or with None of the whole fleet, have reserved."""
        return sum(getattr(held, unit) or 0 for held in self.reserved.values() if agent in (None, held.agent))


class RunAllowance(Struct, frozen=True):
    """The most that one run may spend."""

    usd: float | None = None
    tokens: int | None = None
    setting: dict[Unit, str] = field(default_factory=dict)  # the cap that each figure comes from

    def exceeded_by(self, usage: Usage) -> str | None:
        """Return the error message for a usage that exceeds this allowance, or None if it does not."""
        for unit, used, limit in (("usd", usage.cost_usd, self.usd), ("tokens", usage.tokens, self.tokens)):
            if used is not None and limit is not None and used > limit:
                return self.reached(unit)  # type: ignore[arg-type]
        return None

    def reached(self, unit: Unit) -> str:
        """Return the error message for a run that has used up its dollars or its tokens."""
        limit = _amount(unit, getattr(self, unit))
        return f"The run used the {limit} that it was allowed. Raise {self.setting[unit]} to allow more."


class BudgetCapRefusal(Struct, frozen=True):
    """A cap that keeps a run from starting."""

    scope: Literal["task", "agent", "fleet"]
    reason: str
    until: datetime | None = None
    for_now: bool = False  # only other runs' reservations are in the way


class _SpendingCap(Struct, frozen=True):
    scope: Literal["task", "agent", "fleet"]
    setting: str
    limit: float
    spent: float
    held: float = 0
    shares: int = 1  # how many runs can draw on it at once


def allowance(
    spend: SpendLedger,
    settings: Settings,
    agent: str,
    task: Task | None,
    now: datetime,
    family: SubagentTree | None = None,
) -> RunAllowance | BudgetCapRefusal:
    """Return what a new run may spend under every cap that applies, or the cap that keeps it from starting."""
    if agent == SCRIPTS:
        return RunAllowance()
    zone = ZoneInfo(settings.timezone)
    today = now.astimezone(zone).date()
    midnight, tomorrow = (datetime.combine(today + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1))
    tightest: dict[Unit, tuple[float, str]] = {}
    waiting: BudgetCapRefusal | None = None
    units: tuple[Unit, ...] = ("usd", "tokens")
    for unit in units:
        per_run = _cap_setting(settings, agent, f"run_{unit}")
        bounds = [per_run] if per_run else []
        for cap in (*_caps(spend, settings, agent, task, unit, midnight), *_family_caps(spend, settings, family, unit)):
            if cap.spent >= cap.limit:
                reason = f"{cap.setting} is {_amount(unit, cap.limit)}, and {_amount(unit, cap.spent)} is spent"
                return BudgetCapRefusal(cap.scope, reason, None if cap.scope == "task" else tomorrow)
            free = cap.limit - cap.spent - cap.held
            if free <= cap.limit * 1e-9:
                waiting = BudgetCapRefusal(
                    cap.scope, f"other runs have reserved what is left of {cap.setting}", for_now=True
                )
            bounds.append((free, cap.setting))
            if (not per_run or cap.scope == "task") and cap.shares > 1:
                # Without this, the first run would reserve the whole day, and a chat would have to wait for it.
                hint = cap.setting if per_run else f"{cap.setting}, or set caps.run_{unit},"
                bounds.append((cap.limit / cap.shares, hint))
        if bounds:
            tightest[unit] = min(bounds)
    return waiting or RunAllowance(
        usd=tightest["usd"][0] if "usd" in tightest else None,
        tokens=max(int(tightest["tokens"][0]), 1) if "tokens" in tightest else None,
        setting={unit: setting for unit, (_, setting) in tightest.items()},
    )


def _caps(
    spend: SpendLedger, settings: Settings, agent: str, task: Task | None, unit: Unit, midnight: datetime
) -> Iterator[_SpendingCap]:
    if task:
        task_limit = getattr(task.spec, f"max_{unit}")
        found = (
            (task_limit, f"the task's --max-{unit}") if task_limit else _cap_setting(settings, agent, f"task_{unit}")
        )
        if found:
            yield _SpendingCap("task", found[1], found[0], getattr(task, unit) or 0)
    if found := _cap_setting(settings, agent, f"agent_day_{unit}"):
        shares = settings.agents[agent].jobs + 1
        yield _SpendingCap(
            "agent", found[1], found[0], spend.spent(unit, midnight, agent), spend.held(unit, agent), shares
        )
    name = f"fleet_day_{unit}"
    if limit := getattr(settings.caps, name):
        shares = settings.heartbeat.slots + 1
        yield _SpendingCap(
            "fleet", f"caps.{name}", limit, spend.spent(unit, midnight, None), spend.held(unit, None), shares
        )


def _family_caps(
    spend: SpendLedger, settings: Settings, family: SubagentTree | None, unit: Unit
) -> Iterator[_SpendingCap]:
    if family and (limit := getattr(family.first, unit)):
        used = family.own + family.delegated
        held = sum(getattr(each, unit) or 0 for each in spend.reserved.values() if each.family == family.first.family)
        spent = (used.cost_usd if unit == "usd" else used.tokens) or 0
        shares = settings.heartbeat.slots + 1
        yield _SpendingCap("task", f"the cap of its parent {family.first.family}", limit, spent, held, shares)


def _cap_setting(settings: Settings, agent: str, name: str) -> tuple[float, str] | None:
    """Return a cap's value and its key in the settings: the agent's own cap, or else the fleet's default."""
    if (agent_cap := getattr(settings.agents[agent].caps, name)) is not None:
        return agent_cap, f"agents.{agent}.caps.{name}"
    if (default_cap := getattr(settings.caps, name)) is not None:
        return default_cap, f"caps.{name}"
    return None


def _amount(unit: Unit, amount: float) -> str:
    return f"{amount:,.0f} tokens" if unit == "tokens" else format_usd(amount)
