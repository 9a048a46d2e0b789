"""Caps on money and tokens. A run reserves the most that it may spend, and settles what it did."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from fleetlog.events.budget import BUDGET, RunReserved, RunSettled
from fleetlog.events.event import Record
from fleetlog.events.money import money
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
    reserved: dict[str, RunReserved] = field(default_factory=dict)
    settled: dict[int, dict[str, tuple[float, int]]] = field(default_factory=dict)  # by quarter hour, then by agent

    streams = (BUDGET,)

    def apply(self, record: Record) -> None:
        match record.event:
            case RunReserved() as reservation:
                self.reserved[reservation.run] = reservation
            case RunSettled(run=run, agent=agent, usage=usage):
                self.reserved.pop(run, None)
                quarter = int(record.time.timestamp()) // _QUARTER_S
                if quarter not in self.settled:
                    self.settled = {at: by for at, by in self.settled.items() if at >= quarter - _QUARTERS_KEPT}
                usd, tokens = self.settled.setdefault(quarter, {}).get(agent, (0, 0))
                self.settled[quarter][agent] = usd + (usage.cost_usd or 0), tokens + (usage.tokens or 0)

    def spent(self, unit: Unit, since: datetime, agent: str | None) -> float:
        first = int(since.timestamp()) // _QUARTER_S
        recent = (by for quarter, by in self.settled.items() if quarter >= first)
        return sum(pair[unit == "tokens"] for by in recent for name, pair in by.items() if agent in (None, name))

    def held(self, unit: Unit, agent: str | None) -> float:
        return sum(getattr(held, unit) or 0 for held in self.reserved.values() if agent in (None, held.agent))


class Allowance(Struct, frozen=True):
    """What one run may spend."""

    usd: float | None = None
    tokens: int | None = None
    setting: dict[Unit, str] = field(default_factory=dict)  # the cap that each figure comes from

    def passed_by(self, usage: Usage) -> str | None:
        for unit, used, most in (("usd", usage.cost_usd, self.usd), ("tokens", usage.tokens, self.tokens)):
            if used is not None and most is not None and used > most:
                return self.reached(unit)  # type: ignore[arg-type]
        return None

    def reached(self, unit: Unit) -> str:
        most = _amount(unit, getattr(self, unit))
        return f"The run used the {most} that it was allowed. Raise {self.setting[unit]} to allow more."


class CapReached(Struct, frozen=True):
    """Why no run may start."""

    scope: Literal["task", "agent", "fleet"]
    reason: str
    until: datetime | None = None
    for_now: bool = False  # only other runs' reservations are in the way


class _Cap(Struct, frozen=True):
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
) -> Allowance | CapReached:
    if agent == SCRIPTS:
        return Allowance()
    zone = ZoneInfo(settings.timezone)
    today = now.astimezone(zone).date()
    midnight, tomorrow = (datetime.combine(today + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1))
    most: dict[Unit, tuple[float, str]] = {}
    waiting: CapReached | None = None
    units: tuple[Unit, ...] = ("usd", "tokens")
    for unit in units:
        per_run = _setting(settings, agent, f"run_{unit}")
        bounds = [per_run] if per_run else []
        for cap in (*_caps(spend, settings, agent, task, unit, midnight), *_of_family(spend, settings, family, unit)):
            if cap.spent >= cap.limit:
                reason = f"{cap.setting} is {_amount(unit, cap.limit)}, and {_amount(unit, cap.spent)} is spent"
                return CapReached(cap.scope, reason, None if cap.scope == "task" else tomorrow)
            if (free := cap.limit - cap.spent - cap.held) <= cap.limit * 1e-9:
                waiting = CapReached(cap.scope, f"other runs have reserved what is left of {cap.setting}", for_now=True)
            bounds.append((free, cap.setting))
            if (not per_run or cap.scope == "task") and cap.shares > 1:
                # Without this, the first run would reserve the whole day, and a chat would have to wait for it.
                bounds.append(
                    (cap.limit / cap.shares, cap.setting if per_run else f"{cap.setting}, or set caps.run_{unit},")
                )
        if bounds:
            most[unit] = min(bounds)
    return waiting or Allowance(
        usd=most["usd"][0] if "usd" in most else None,
        tokens=max(int(most["tokens"][0]), 1) if "tokens" in most else None,
        setting={unit: setting for unit, (_, setting) in most.items()},
    )


def _caps(
    spend: SpendLedger, settings: Settings, agent: str, task: Task | None, unit: Unit, midnight: datetime
) -> Iterator[_Cap]:
    if task:
        own = getattr(task.spec, f"max_{unit}")
        if found := (own, f"the task's --max-{unit}") if own else _setting(settings, agent, f"task_{unit}"):
            yield _Cap("task", found[1], found[0], getattr(task, unit) or 0)
    if found := _setting(settings, agent, f"agent_day_{unit}"):
        shares = settings.agents[agent].jobs + 1
        yield _Cap("agent", found[1], found[0], spend.spent(unit, midnight, agent), spend.held(unit, agent), shares)
    if limit := getattr(settings.caps, name := f"fleet_day_{unit}"):
        shares = settings.heartbeat.slots + 1
        yield _Cap("fleet", f"caps.{name}", limit, spend.spent(unit, midnight, None), spend.held(unit, None), shares)


def _of_family(spend: SpendLedger, settings: Settings, family: SubagentTree | None, unit: Unit) -> Iterator[_Cap]:
    if family and (limit := getattr(family.first, unit)):
        used = family.own + family.delegated
        held = sum(getattr(each, unit) or 0 for each in spend.reserved.values() if each.family == family.first.family)
        spent, shares = (used.cost_usd if unit == "usd" else used.tokens) or 0, settings.heartbeat.slots + 1
        yield _Cap("task", f"the cap of its parent {family.first.family}", limit, spent, held, shares)


def _setting(settings: Settings, agent: str, name: str) -> tuple[float, str] | None:
    if (own := getattr(settings.agents[agent].caps, name)) is not None:
        return own, f"agents.{agent}.caps.{name}"
    return None if (common := getattr(settings.caps, name)) is None else (common, f"caps.{name}")


def _amount(unit: Unit, amount: float) -> str:
    return f"{amount:,.0f} tokens" if unit == "tokens" else money(amount)
