"""Every cap that binds one run: its own, its task's, and the day's.

Nothing is set aside in advance. Each run is charged request by request, and looks at what all have spent before it
asks again. So a cap is passed by at most one request for each open run, and no run waits for another.
"""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from fleetlog.events.origins import PayingTask, WorkOrigin
from fleetlog.events.rules.budget.ledger import (
    WRITTEN_UNITS,
    CapScope,
    SpendingCap,
    SpendLedger,
    agent_cap,
    amount_of,
    billed_run_cap,
    daily_caps,
)
from fleetlog.events.rules.tasks.board import Board, OriginTotals
from fleetlog.events.runs import Usage
from fleetlog.events.settings import Settings
from fleetlog.events.tasks import SCRIPTS


class RunSpender(Struct, frozen=True, kw_only=True):
    """A run, or one that is yet to start, as the caps see it."""

    agent: str
    origin: WorkOrigin | None = None  # None for a fork
    task: str | None = None
    family: str | None = None  # for a subagent, the id of the root run
    run: str | None = None
    usage: Usage = Usage()
    is_billed: bool = False


def caps_on(
    spender: RunSpender, ledger: SpendLedger, board: Board, settings: Settings, now: datetime
) -> list[SpendingCap]:
    """Return the caps that bind a run, each with what is spent of it."""
    if spender.agent == SCRIPTS:
        return []
    payer = spender.origin.payer if spender.origin else None
    of_task = list(_task_caps(spender, payer, ledger, board, settings)) if payer else []
    caps = (
        *of_task,
        *_run_caps(spender, ledger, board, settings, has_task_cap=any(cap.unit == "usd" for cap in of_task)),
        *daily_caps(ledger, settings, spender.agent, now, spender.run, spender.usage),
        *daily_caps(ledger, settings, None, now, spender.run, spender.usage, is_billed=spender.is_billed),
    )
    return [cap for cap in caps if spender.is_billed or cap.unit != "billed_usd"]


def cap_on_runs(origin: WorkOrigin, board: Board, settings: Settings) -> SpendingCap:
    """Return the limit on the runs that one origin leads to by agents' own doing."""
    runs = board.origins.get(origin.id, OriginTotals()).runs
    return SpendingCap("origin", "fleet.runs_per_origin", "runs", settings.fleet.runs_per_origin, runs)


def _task_caps(
    spender: RunSpender, payer: PayingTask, ledger: SpendLedger, board: Board, settings: Settings
) -> Iterator[SpendingCap]:
    task = board.tasks.get(payer.task)
    task = task if task and task.round == payer.round else None
    settled = task.usage if task else board.origins.get(payer.round, OriginTotals()).usage
    others = (
        charge.usage
        for charge in ledger.open_charges(but=spender.run)
        if charge.origin and charge.origin.payer and charge.origin.payer.round == payer.round
    )
    spent = sum(others, settled + spender.usage)
    scope: CapScope = "task" if payer.task == spender.task else "origin"
    whose = "the task's" if scope == "task" else f"{payer.task}'s"
    for unit in WRITTEN_UNITS:
        if limit := getattr(task.spec if task else payer, f"max_{unit}"):
            command = f"fleetlog task update {payer.task} --max-{unit}"
            yield SpendingCap(scope, f"{whose} --max-{unit}", unit, limit, amount_of(spent, unit), command=command)
        elif found := agent_cap(settings, payer.agent, f"task_{unit}"):
            yield SpendingCap(scope, found[0], unit, found[1], amount_of(spent, unit))


def _run_caps(
    spender: RunSpender, ledger: SpendLedger, board: Board, settings: Settings, *, has_task_cap: bool
) -> Iterator[SpendingCap]:
    """Yield the caps on a run, which it shares with its subagents and theirs."""
    spent = spender.usage
    if (root := spender.family or spender.run) and (family := board.workflows.families.get(root)):
        spent = sum((each.usage for each in ledger.open_charges(but=spender.run) if each.family == root), spent)
        spent += family.delegated
        if spender.family:
            spent += ledger.charged[root][1].usage if root in ledger.charged else family.own
    for unit in WRITTEN_UNITS:
        if found := agent_cap(settings, spender.agent, f"run_{unit}"):
            yield SpendingCap("run", found[0], unit, found[1], amount_of(spent, unit))
    if limit := settings.caps.billed_run_usd if has_task_cap else billed_run_cap(settings, spender.agent):
        command = "fleetlog budget cap --run"
        yield SpendingCap("run", "caps.billed_run_usd", "billed_usd", limit, spent.billed_usd or 0, command=command)
