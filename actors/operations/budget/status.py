"""What the gate would decide now, how much of each cap is spent, and what holds work."""

from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct

from fleetlog.actors.operations.budget.readings import known_account, known_backend
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.budget import EVERY_ACCOUNT, BackendParked
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import read_string
from fleetlog.events.money import format_usd
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.accounts import ModelAccount, accounts_in_use
from fleetlog.events.rules.budget.availability import BackendAvailabilityState, account_in, with_model
from fleetlog.events.rules.budget.ledger import (
    SpendingCap,
    SpendLedger,
    Unit,
    as_typed,
    billed_day_cap,
    billed_run_cap,
    daily_caps,
    describe_stop,
)
from fleetlog.events.rules.budget.quota import QuotaState
from fleetlog.events.rules.fleet.control import ORIGIN_ALERT, FleetControlState
from fleetlog.events.rules.scheduling.budget_alerts import used_accounts
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runners import AGENT_CLIS, QUOTA_REPORTERS
from fleetlog.events.runs import DEFAULT_ACCOUNT
from fleetlog.events.settings import Settings

HOW_TO_POLL = "fleetlog config set budget.poll 5m"


class DailyCapStatus(Struct, frozen=True):
    """A cap on a day, and how much of it is spent."""

    setting: str
    agent: str | None  # None for the whole fleet
    unit: Unit
    limit: float
    spent: float
    resets_at: datetime | None


class BudgetHold(Struct, frozen=True):
    """A cap or a parking that holds work now."""

    kind: Literal["cap", "parking"]
    subject: str  # the setting, the origin or the account
    reason: str
    until: datetime | None


class BudgetStatus(Struct, frozen=True, kw_only=True):
    """One account's quota, the gate's verdict on each tier of work, and the fleet's caps."""

    backend: str
    available: bool
    reason: str | None
    mode: str
    enabled: bool
    enforcing: bool
    hard_cap_pct: float
    drain_hours: float
    windows: list[gate.QuotaWindowPace]
    verdicts: dict[str, gate.BudgetVerdict]
    tier_verdicts: dict[str, gate.BudgetVerdict]
    hard_limits: dict[str, datetime]  # each parked account that is in use, and until when
    opens_at: dict[str, datetime]  # each blocked tier, and when it passes if nothing more is used
    account: str
    accounts: list[str]  # all of this backend
    model_windows: list[gate.QuotaWindowPace]  # which gate only their own models
    stale: bool  # a window was read so long ago that other use may have passed it by
    billed_run_usd: float | None
    caps: list[DailyCapStatus]
    holds: list[BudgetHold]

    @property
    def name(self) -> str:
        return ModelAccount(self.backend, self.account).key


class BudgetReader:
    """The budget's states at one moment. They are read from the log, so they say exactly what the gate would."""

    def __init__(self, fleet: OpenInstance) -> None:
        folds = StateTracker(fleet.log)
        self._settings = fleet.settings
        self._now = fleet.now()
        self._quota = folds.add(QuotaState())
        self._limits = folds.add(BackendAvailabilityState())
        self._log = fleet.log
        self._control = folds.add(FleetControlState())
        self._ledger = folds.add(SpendLedger())

    def accounts(self, backend: str) -> list[str]:
        """Return a backend's accounts that agents use, or else the operator's. Those that have been read come first."""
        used = [each.name for each in accounts_in_use(self._settings) if each.backend == backend]
        read = {each.account for each in self._quota.readings.get(backend, ())} - {EVERY_ACCOUNT}
        names = dict.fromkeys([*used, *read & {DEFAULT_ACCOUNT}] or [DEFAULT_ACCOUNT])
        return sorted(names, key=lambda name: (name not in read, name != DEFAULT_ACCOUNT))

    def backends(self) -> tuple[str, ...]:
        """Return the agent CLIs that an agent uses or that have been read, or else Claude Code."""
        known = {each.backend for each in accounts_in_use(self._settings)} | set(self._quota.readings)
        return tuple(backend for backend in AGENT_CLIS if backend in known) or ("claude",)

    def statuses(self, backends: tuple[str, ...] = AGENT_CLIS) -> list[BudgetStatus]:
        return [self.status(ModelAccount(backend, name)) for backend in backends for name in self.accounts(backend)]

    def status(self, account: ModelAccount) -> BudgetStatus:
        settings, now = self._settings.budget, self._now
        unexpired = self._quota.with_estimates(account, self._quota.unexpired(account, now), now)
        readings = [each for each in unexpired if not each.model]
        unreadable = self._limits.is_unreadable(account, settings)
        paces = [gate.pace(reading, settings, now) for reading in readings]
        tiers = {tier: gate.judge(paces, tier, settings, unreadable=unreadable) for tier in gate.FACTORS}
        reason: str | None
        if unreadable:
            reason = "its usage cannot be read, so only critical and high work runs"
        elif any(not each.model for each in self._quota.latest(account)):
            reason = None if readings else "its windows have reset since they were last read"
        elif self._limits.bills_anyone(account):
            reason = "its use is billed, so caps bound it and the gate does not"
        else:
            reason = "its quota has never been read, so it is not gated"
        opening_times = {
            tier: max((gate.opens_at(reading, tier, settings) for reading in readings), default=now)
            for tier, verdict in tiers.items()
            if not verdict.allowed
        }
        caps = self._caps()
        return BudgetStatus(
            backend=account.backend,
            available=reason is None,
            reason=reason,
            mode=settings.mode,
            enabled=settings.enabled,
            enforcing=settings.is_enforced,
            hard_cap_pct=settings.hard_cap_pct,
            drain_hours=settings.drain_hours,
            windows=paces,
            verdicts={gate.CRITICAL: gate.judge(paces, gate.CRITICAL, settings)}
            | {tier.removeprefix("2do:"): verdict for tier, verdict in tiers.items() if verdict.source == "2do"},
            tier_verdicts=tiers,
            hard_limits={with_model(account_in(each)): each.until for each in self._parkings},
            opens_at={tier: time for tier, time in opening_times.items() if time > now},
            account=account.name,
            accounts=self.accounts(account.backend),
            model_windows=[gate.pace(each, settings, now) for each in unexpired if each.model],
            stale=any(pace.stale for pace in paces),
            billed_run_usd=billed_run_cap(self._settings, None),
            caps=[DailyCapStatus(cap.setting, who, cap.unit, cap.limit, cap.spent, cap.until) for who, cap in caps],
            holds=self.holds(),
        )

    def holds(self) -> list[BudgetHold]:
        reached = [
            BudgetHold("cap", cap.setting, f"{describe_stop(cap, who)}: {cap.reason}. {cap.fix} raises it.", cap.until)
            for who, cap in self._caps()
            if cap.is_reached
        ]
        reached += [
            BudgetHold("cap", subject, read_string(self._log, alert.text), None)
            for subject, alert in self._control.open_alerts(self._now).items()
            if subject.startswith(f"{ORIGIN_ALERT}/") and not alert.until  # it has tasks that wait
        ]
        parked = ((with_model(account_in(each)), each) for each in self._parkings)
        return reached + [
            BudgetHold("parking", name, f"{name} is parked ({each.outcome}).", each.until) for name, each in parked
        ]

    @cached_property
    def _parkings(self) -> list[BackendParked]:
        """The parkings of the accounts in use. Any other holds no work."""
        parkings = self._limits.parkings(self._now)
        used = used_accounts(self._settings, fold(self._log, Board())) if parkings else set()
        return [each for each in parkings if account_in(each).key in used]

    def _caps(self) -> list[tuple[str | None, SpendingCap]]:
        return [
            (agent, cap)
            for agent in (None, *self._settings.agents)
            for cap in daily_caps(self._ledger, self._settings, agent, self._now)
        ]


def budget_status(fleet: OpenInstance, backend: str = "claude", account: str | None = None) -> BudgetStatus:
    """Report one account of a backend: the one that is named, or else its first."""
    reader, backend = BudgetReader(fleet), known_backend(backend)
    name = known_account(fleet.settings, backend, account) if account else reader.accounts(backend)[0]
    return reader.status(ModelAccount(backend, name))


def all_budget_statuses(fleet: OpenInstance, backend: str | None) -> list[BudgetStatus]:
    """Report every account of a backend, or of all those in use."""
    reader = BudgetReader(fleet)
    return reader.statuses((known_backend(backend),) if backend else reader.backends())


def quota_statuses(fleet: OpenInstance) -> list[BudgetStatus]:
    """Report every account of the backends that read their own quota."""
    return BudgetReader(fleet).statuses(QUOTA_REPORTERS)


def describe_billed_caps(settings: Settings) -> str | None:
    """Say where billed use stops, and how to raise that. None once other caps have taken the place of both."""
    run, day = billed_run_cap(settings, None), billed_day_cap(settings)
    stops = [f"{format_usd(usd)} a {name}" for name, usd in (("run", run), ("day", day)) if usd]
    options = [f"--{name} {as_typed(2 * usd)}" for name, usd in (("run", run), ("day", day)) if usd]
    if not stops:
        return None
    return (
        f"Billed use (an API key) stops at {' and '.join(stops)}."
        f" To allow more: `fleetlog budget cap {' '.join(options)}`."
    )
