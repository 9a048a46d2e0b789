"""Whether work may start now, and on which backend: the caps, then each account's parking and the gate."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.events.budget import BudgetVerdictRecorded
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.accounts import ModelAccount, account_of
from fleetlog.events.rules.budget.availability import account_in, verdict_key, with_model
from fleetlog.events.rules.budget.caps import RunSpender, cap_on_runs
from fleetlog.events.rules.budget.ledger import SpendingCap
from fleetlog.events.rules.budget.origins import counts_against_origin, spender_for_task, spender_for_turn, tier_of
from fleetlog.events.rules.chat import turns
from fleetlog.events.rules.chat.inbox import Inbox, Turn
from fleetlog.events.rules.fleet.models import chain_for
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import BackendSettings


class AdmissionDecision(Struct, frozen=True):
    """The decision on whether work may start: the backend that it gets, or the verdicts and the cap against it."""

    fallback_index: int = 0
    verdict: BudgetVerdictRecorded | None = None  # the one that lets it through
    refusals: tuple[BudgetVerdictRecorded, ...] = ()
    capped: SpendingCap | None = None


def admit(scheduler: SchedulerState, task: Task, agent: str, now: datetime) -> AdmissionDecision:
    """Find the first backend in the agent's chain that may run a task."""
    spender = spender_for_task(scheduler.board, task, agent)
    if capped := cap_before_start(scheduler, spender, now, is_agents_doing=counts_against_origin(task)):
        return AdmissionDecision(capped=capped)
    chain = chain_for(scheduler.settings, scheduler.settings.agents[agent], task.spec.model)
    backends = list(enumerate(chain))[min(task.fallback_index, len(chain) - 1) :]
    return _first_that_passes(scheduler, spender, tier_of(task), backends, now)


def cap_before_start(
    scheduler: SchedulerState, spender: RunSpender, now: datetime, *, is_agents_doing: bool
) -> SpendingCap | None:
    """Return a cap that keeps a run from starting on any backend."""
    if is_agents_doing and spender.origin:
        runs = cap_on_runs(spender.origin, scheduler.board, scheduler.settings)
        if runs.is_reached:
            return runs
    return scheduler.reached_cap(spender, now)


def cap_on_turn(scheduler: SchedulerState, turn: Turn, now: datetime) -> SpendingCap | None:
    """Return a cap that refuses a message. Whether its use is billed is left to its run, which sees the login."""
    return cap_before_start(scheduler, spender_for_turn(turn), now, is_agents_doing=counts_against_origin(turn))


def admit_turn(scheduler: SchedulerState, turn: Turn, now: datetime) -> AdmissionDecision | None:
    """Judge a message that goes back to a task as that task would be. None for any other, which never waits."""
    origin = turn.message.work_origin
    agent_settings = scheduler.settings.agents.get(turn.message.agent)
    if turn.run or not (origin and origin.tier and agent_settings):
        return None
    if capped := cap_on_turn(scheduler, turn, now):
        return AdmissionDecision(capped=capped) if capped.until else None
    chain = chain_for(scheduler.settings, agent_settings, turn.message.model)
    backends = list(enumerate(chain))[min(turn.fallback_index, len(chain) - 1) :]
    return _first_that_passes(scheduler, spender_for_turn(turn), origin.tier, backends, now)


def hold_on_turn(scheduler: SchedulerState, turn: Turn, now: datetime) -> AdmissionDecision | None:
    """Return what a message waits for, if anything."""
    found = admit_turn(scheduler, turn, now)
    return found if found and not found.verdict else None


def startable_turns(scheduler: SchedulerState, inbox: Inbox, now: datetime) -> list[Turn]:
    """Return the turns that are next. One that the budget holds keeps no other waiting."""
    held = {turn.seq for turn in inbox.turns.values() if hold_on_turn(scheduler, turn, now)}
    return turns.next_turns(inbox, now, scheduler.control.held | held) if scheduler.control.may_start else []


def _first_that_passes(
    scheduler: SchedulerState,
    spender: RunSpender,
    tier: str,
    backends: Iterable[tuple[int, BackendSettings]],
    now: datetime,
) -> AdmissionDecision:
    refusals: list[BudgetVerdictRecorded] = []
    capped = None
    for fallback_index, backend in backends:
        account = account_of(scheduler.settings, spender.agent, backend)
        is_billed = scheduler.availability.is_billed(spender.agent, account)
        if is_billed and (reached := scheduler.reached_cap(replace(spender, is_billed=True), now)):
            capped = reached
        elif passes(verdict := verdict_on(scheduler, account, tier, now)):
            return AdmissionDecision(fallback_index, verdict, tuple(refusals))
        else:
            refusals.append(verdict)
    return AdmissionDecision(refusals=tuple(refusals), capped=capped)


def passes(verdict: BudgetVerdictRecorded) -> bool:
    """Return whether work may run under a verdict, as it always may in shadow mode."""
    return verdict.allowed or not verdict.enforced


def verdict_on(scheduler: SchedulerState, account: ModelAccount, tier: str, now: datetime) -> BudgetVerdictRecorded:
    """Return the verdict on one tier of an account, from its parking or else from the budget gate."""
    refusal = BudgetVerdictRecorded(
        backend=account.backend,
        account=account.name,
        model=account.model,
        tier=tier,
        allowed=False,
        enforced=True,
        reason="",
    )
    if parked := scheduler.availability.parking(account, now):
        # A run on a parked account would only fail, so this applies to critical work and in shadow mode too.
        reason = f"{with_model(account_in(parked))} is parked ({parked.outcome})"
        return replace(refusal, reason=reason, resets_at=parked.until)
    settings = scheduler.settings.budget
    readings = scheduler.quota.with_estimates(account, scheduler.quota.current(account, now), now)
    paces = [gate.pace(reading, settings, now) for reading in readings]
    verdict = gate.judge(paces, tier, settings, unreadable=scheduler.availability.is_unreadable(account, settings))
    window = gate.tightest(paces, tier, settings) if verdict.governing_window else None
    return replace(
        refusal,
        allowed=verdict.allowed,
        enforced=settings.is_enforced,
        reason=verdict.reason,
        window=verdict.governing_window,
        utilization=window.utilization if window else None,
        pace_target=window.pace_target if window else None,
        ceiling=verdict.ceiling,
        resets_at=window.resets_at if window else None,
    )


def verdict_changes(
    scheduler: SchedulerState, refusals: Iterable[BudgetVerdictRecorded], now: datetime
) -> list[BudgetVerdictRecorded]:
    """Return the verdicts that differ from the last ones recorded.

    A blocked tier is judged again until it opens, whether or not any work waits for it.
    """
    recorded = scheduler.availability.verdicts
    blocked = (verdict_on(scheduler, account_in(old), old.tier, now) for old in recorded.values() if not old.allowed)
    current = {verdict_key(verdict): verdict for verdict in (*blocked, *refusals)}
    return [new for key, new in current.items() if key not in recorded or _gist(new) != _gist(recorded[key])]


def _gist(verdict: BudgetVerdictRecorded) -> tuple[bool, bool]:
    return verdict.allowed, verdict.enforced
