"""What the caps and the gate mean for a run that is open, and what its end means for them."""

from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec import Struct

from fleetlog.events.budget import BillingDetected, RunCostCharged, RunCostSettled
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.budget.availability import AccountOutcome, update_parking
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.gate import CRITICAL, WINDOW_NAMES
from fleetlog.events.rules.budget.ledger import SpendingCap
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.runs import Outcome, RunFinished, RunStarted, Usage


class RunHalt(Struct, frozen=True):
    """The reason why a run may not ask its model again."""

    outcome: Outcome
    error: str
    cap: SpendingCap | None = None


def charge(scheduler: SchedulerState, spender: RunSpender, account: ModelAccount) -> list[Event]:
    """Record what an open run has spent, and whether its account is billed, as far as either is new."""
    assert spender.run
    events: list[Event] = []
    if spender.is_billed != scheduler.availability.is_billed(spender.agent, account):
        events.append(
            BillingDetected(
                agent=spender.agent,
                backend=account.backend,
                account=account.name,
                model=account.model,
                billed=spender.is_billed,
            )
        )
    last = scheduler.spend.charged.get(spender.run)
    if spender.usage != (last[1].usage if last else Usage()):
        events.append(
            RunCostCharged(
                run=spender.run, agent=spender.agent, usage=spender.usage, origin=spender.origin, family=spender.family
            )
        )
    return events


def is_in_overage(scheduler: SchedulerState, agent: str, account: ModelAccount, now: datetime) -> bool:
    """Say whether a subscription is still used up, and its last run was billed for going on."""
    is_used_up = any(reading.utilization >= 100 for reading in scheduler.quota.current(account, now))
    return is_used_up and scheduler.availability.is_billed(agent, account)


def halt_of(scheduler: SchedulerState, spender: RunSpender, account: ModelAccount, now: datetime) -> RunHalt | None:
    """Return why a run must end before its next request. Background work is suspended for what time will lift."""
    tier = spender.origin.tier if spender.origin else None
    if cap := scheduler.reached_cap(spender, now):
        if tier and cap.until:
            return RunHalt("suspended", f"It was suspended, since {cap.reason}. It goes on after midnight.", cap)
        then = f", and then `fleetlog task release {spender.task}` goes on at once" if spender.task else ""
        what = "It was stopped" if spender.usage != Usage() else "No model was asked"
        return RunHalt("capped", f"{what}, since {cap.reason}. Raise that cap with {cap.fix}{then}.", cap)
    settings = scheduler.settings.budget
    if not tier or tier == CRITICAL or not settings.is_enforced:
        return None
    for reading in scheduler.quota.current(account, now):
        if reading.utilization >= settings.hard_cap_pct:
            return RunHalt(
                "suspended",
                f"It was suspended, since {account.key}'s {WINDOW_NAMES[reading.window]} is at"
                f" {reading.utilization:.1f}%, and the hard cap is {settings.hard_cap_pct:g}%."
                " It goes on when the gate opens.",
            )
    return None


def settle(
    scheduler: SchedulerState, started: RunStarted, finished: RunFinished, ended: AccountOutcome | None, now: datetime
) -> list[Event]:
    """Record what a finished run spent, and park or unpark its account."""
    events: list[Event] = []
    if finished.usage != Usage() or finished.run in scheduler.spend.charged:
        events.append(
            RunCostSettled(
                run=finished.run,
                agent=finished.agent,
                usage=finished.usage,
                task=started.task,
                origin=started.work_origin,
            )
        )
    if ended:
        zone = ZoneInfo(scheduler.settings.timezone)
        events += update_parking(scheduler.availability, scheduler.control, ended, now, zone)
    return events
