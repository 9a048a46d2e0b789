"""What a run's start and end mean for the caps and for its backend."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fleetlog.events.budget import RunBudgetReserved, RunCostSettled
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.availability import update_parking
from fleetlog.events.rules.budget.caps import RunAllowance
from fleetlog.events.rules.fleet.control import clear_alerts
from fleetlog.events.rules.scheduling.admission import cap_subject
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.runners import traits_of
from fleetlog.events.runs import RunFinished, RunStarted, Usage
from fleetlog.events.tasks import SCRIPTS


def reserve(scheduler: SchedulerState, started: RunStarted, allowed: RunAllowance) -> list[Event]:
    """Reserve a starting run's allowance against the caps, and clear their alerts."""
    if started.agent == SCRIPTS:
        return []
    # A runner that does not report cost or tokens is never charged for them, so it reserves none.
    traits = traits_of(started.runner)
    usd = allowed.usd if traits.reports_cost else None
    tokens = allowed.tokens if traits.reports_tokens else None
    task = scheduler.board.tasks.get(started.task or "")
    family = scheduler.board.workflows.family_of(task.spec) if task else None
    reserved = RunBudgetReserved(
        run=started.run, agent=started.agent, usd=usd, tokens=tokens, family=family.first.family if family else None
    )
    # A run that may start shows that a cap which stopped others was raised.
    lifted = clear_alerts(scheduler.control, cap_subject(None), cap_subject(started.agent))
    return [reserved, *lifted] if usd or tokens else lifted


def settle(
    scheduler: SchedulerState,
    finished: RunFinished,
    task: str | None,
    backend: str | None,
    retry_at: datetime | None,
    now: datetime,
) -> list[Event]:
    """Record what a finished run spent, and park or unpark its backend."""
    events: list[Event] = []
    if finished.usage != Usage() or finished.run in scheduler.spend.reserved:
        events.append(RunCostSettled(run=finished.run, agent=finished.agent, usage=finished.usage, task=task))
    if backend:
        zone = ZoneInfo(scheduler.settings.timezone)
        events += update_parking(
            scheduler.availability, scheduler.control, backend, finished.outcome, retry_at, now, zone
        )
    return events
