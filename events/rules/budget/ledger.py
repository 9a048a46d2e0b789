"""What was spent today, and the caps on a day."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from fleetlog.events.budget import BUDGET, RunCostCharged, RunCostSettled
from fleetlog.events.event import Record
from fleetlog.events.money import format_usd
from fleetlog.events.runs import Usage
from fleetlog.events.settings import Settings

DEFAULT_BILLED_RUN_USD = 10.0
DEFAULT_BILLED_DAY_USD = 50.0

Unit = Literal["usd", "billed_usd", "tokens", "runs"]
CapScope = Literal["run", "task", "origin", "agent", "fleet"]
WRITTEN_UNITS: tuple[Unit, ...] = ("usd", "tokens")  # each scope has a setting in both
# Every time zone's midnight falls on a quarter of an hour, so the fold needs no zone.
_QUARTER_S = 900
_QUARTERS_KEPT = 26 * 4
_FLEET = ""
_Amounts = tuple[float, float, float]  # dollars, billed dollars and tokens, which add up far faster than a Usage
_NOTHING: _Amounts = (0, 0, 0)


class SpendLedger(Struct):
    """What each agent spent in about the last day. A run counts whole at its latest charge, or at its end."""

    charged: dict[str, tuple[int, RunCostCharged]] = field(default_factory=dict)  # of open runs, with the quarter hour
    # By agent or for the whole fleet, and then by quarter hour.
    settled: dict[str, dict[int, _Amounts]] = field(default_factory=dict)

    streams = (BUDGET,)

    def apply(self, record: Record) -> None:
        match record.event:
            case RunCostCharged() as charge:
                self.charged[charge.run] = _quarter(record.time), charge
            case RunCostSettled(run=run, agent=agent, usage=usage):
                self.charged.pop(run, None)
                quarter = _quarter(record.time)
                for name in (agent, _FLEET):
                    by_quarter = self.settled.setdefault(name, {})
                    by_quarter[quarter] = _sum([by_quarter.get(quarter, _NOTHING), _amounts(usage)])
                    if len(by_quarter) > 2 * _QUARTERS_KEPT:
                        # Counted both ways, so that a run that is dated next year cannot wipe out today.
                        self._forget_before(min(quarter - _QUARTERS_KEPT, sorted(by_quarter)[_QUARTERS_KEPT // 2]))

    def _forget_before(self, oldest: int) -> None:
        for name, by_quarter in self.settled.items():
            self.settled[name] = {at: each for at, each in by_quarter.items() if at >= oldest}
        # A fork that was killed is never settled.
        self.charged = {name: each for name, each in self.charged.items() if each[0] >= oldest}

    def open_charges(self, but: str | None) -> list[RunCostCharged]:
        """Return the latest charge of each open run but one."""
        return [charge for _, charge in self.charged.values() if charge.run != but]

    def spent(self, since: datetime, agent: str | None, but: str | None = None) -> Usage:
        """Return what an agent, or with None the whole fleet, spent in the day from a time, but for one open run."""
        day = range(_quarter(since), _quarter(since) + _QUARTERS_KEPT)  # anything later was misdated
        amounts = [each for at, each in self.settled.get(agent or _FLEET, {}).items() if at in day]
        still_open = (each for at, each in self.charged.values() if at in day and each.run != but)
        usd, billed, tokens = _sum(
            amounts + [_amounts(each.usage) for each in still_open if agent in (None, each.agent)]
        )
        return Usage(cost_usd=usd, billed_usd=billed, input_tokens=int(tokens))


def _amounts(usage: Usage) -> _Amounts:
    return usage.cost_usd or 0, usage.billed_usd or 0, usage.tokens or 0


def _sum(amounts: list[_Amounts]) -> _Amounts:
    usd, billed, tokens = map(sum, zip(_NOTHING, *amounts, strict=True))
    return usd, billed, tokens


def _quarter(moment: datetime) -> int:
    return int(moment.timestamp()) // _QUARTER_S


class SpendingCap(Struct, frozen=True):
    """One cap, and how much of it is spent."""

    scope: CapScope
    setting: str
    unit: Unit
    limit: float
    spent: float
    until: datetime | None = None  # when it counts from zero again
    command: str = ""  # that raises it, but for the amount, where that is not `config set`

    @property
    def is_reached(self) -> bool:
        return self.spent >= self.limit * (1 - 1e-9)

    @property
    def reason(self) -> str:
        if self.unit == "runs":
            runs = f"{self.spent:,.0f} runs by agents' own doing"
            return f"its origin has led to {runs}, and {self.setting} is {self.limit:,.0f}"
        spent = format_amount(self.unit, self.spent)
        return f"{self.setting} is {format_amount(self.unit, self.limit)}, and {spent} is spent"

    @property
    def fix(self) -> str:
        """The command that doubles it, as often as it takes to pass what is spent."""
        command = self.command or f"fleetlog config set {self.setting}"
        higher = 2 * self.limit or 1
        while higher <= self.spent:
            higher *= 2
        return f"`{command} {as_typed(higher)}`"


def as_typed(amount: float) -> str:
    return f"{amount:f}".rstrip("0").rstrip(".")


def amount_of(usage: Usage, unit: Unit) -> float:
    return {"usd": usage.cost_usd, "billed_usd": usage.billed_usd, "tokens": usage.tokens}[unit] or 0


def format_amount(unit: Unit, amount: float) -> str:
    return f"{amount:,.0f} tokens" if unit == "tokens" else format_usd(amount)


def agent_cap(settings: Settings, agent: str | None, name: str) -> tuple[str, float] | None:
    """Return a cap's key in the settings and its value: the agent's own cap, or else the fleet's default."""
    if agent in settings.agents and (own := getattr(settings.agents[agent].caps, name)) is not None:
        return f"agents.{agent}.caps.{name}", own
    if (default := getattr(settings.caps, name)) is not None:
        return f"caps.{name}", default
    return None


def billed_run_cap(settings: Settings, agent: str | None) -> float | None:
    """Return the cap on what one run may be billed. A written cap on a run's dollars ends the default."""
    has_other = agent_cap(settings, agent, "run_usd")
    return settings.caps.billed_run_usd or (None if has_other else DEFAULT_BILLED_RUN_USD)


def billed_day_cap(settings: Settings) -> float | None:
    return settings.caps.billed_day_usd or (None if settings.caps.fleet_day_usd else DEFAULT_BILLED_DAY_USD)


def day_around(now: datetime, settings: Settings) -> tuple[datetime, datetime]:
    """Return the last midnight and the next, in the instance's time zone."""
    zone = ZoneInfo(settings.timezone)
    today = now.astimezone(zone).date()
    last, coming = (datetime.combine(today + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1))
    return last, coming


def daily_caps(
    ledger: SpendLedger,
    settings: Settings,
    agent: str | None,
    now: datetime,
    run: str | None = None,
    own: Usage = Usage(),  # noqa: B008 - it is frozen
    *,
    is_billed: bool = True,
) -> Iterator[SpendingCap]:
    """Yield the caps on an agent's day or, with None, the fleet's. `own` replaces the charges of an open `run`."""
    scope: CapScope = "agent" if agent else "fleet"
    written = {unit: found for unit in WRITTEN_UNITS if (found := agent_cap(settings, agent, f"{scope}_day_{unit}"))}
    billed = None if agent or not is_billed else billed_day_cap(settings)
    if not (written or billed):
        return
    midnight, tomorrow = day_around(now, settings)
    today = ledger.spent(midnight, agent, run) + own
    for unit, (setting, limit) in written.items():
        yield SpendingCap(scope, setting, unit, limit, amount_of(today, unit), tomorrow)
    if billed:
        command = "fleetlog budget cap --day"
        yield SpendingCap(scope, "caps.billed_day_usd", "billed_usd", billed, today.billed_usd or 0, tomorrow, command)


def describe_stop(cap: SpendingCap, agent: str | None) -> str:
    """Say what a day's cap stops."""
    runs = "billed runs" if cap.unit == "billed_usd" else "runs"
    return f"{agent if cap.scope == 'agent' else 'The fleet'} starts no more {runs} today"
