"""The alerts that a cap raises, and the end of those whose cause is gone."""

from datetime import datetime, timedelta

from fleetlog.events.budget import OriginExhausted
from fleetlog.events.event import Event
from fleetlog.events.origins import WorkOrigin
from fleetlog.events.rules.budget.accounts import account_of, accounts_in_use
from fleetlog.events.rules.budget.availability import PARKING_TIMES
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.ledger import SpendingCap, daily_caps, describe_stop
from fleetlog.events.rules.budget.origins import describe_origin
from fleetlog.events.rules.fleet.control import ORIGIN_ALERT, raise_alert
from fleetlog.events.rules.fleet.models import chain_for
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.scheduling.usage_polls import polled_accounts, unreadable_subject
from fleetlog.events.rules.tasks.board import Board, OriginTotals
from fleetlog.events.settings import Settings
from fleetlog.events.tasks import TEAM_LIST


def cap_alert(scheduler: SchedulerState, cap: SpendingCap, spender: RunSpender, now: datetime) -> list[Event]:
    """Raise the alert on a day's cap or an origin's. Any other cap is reported by the failure of its own work."""
    if cap.scope == "origin" and spender.origin:
        return _origin_alert(scheduler, cap, spender.origin, now)
    if not cap.until:
        return []
    text = f"{describe_stop(cap, spender.agent)}: {cap.reason}. Raise that cap with {cap.fix}, or wait for midnight."
    return raise_alert(scheduler.control, _cap_subject(cap, spender.agent), text, now, cap.until)


def _origin_alert(scheduler: SchedulerState, cap: SpendingCap, origin: WorkOrigin, now: datetime) -> list[Event]:
    if scheduler.board.origins.get(origin.id, OriginTotals()).is_exhausted:
        return []
    reason = cap.reason.replace("its origin", "it")
    fix = f", and {cap.fix} all" if not cap.command else ""
    text = (
        f"Work that goes back to {describe_origin(origin)} is stopped: {reason}. Its messages are not answered, and"
        f" its tasks wait. `fleetlog task release ID` lets one of those go on{fix}."
    )
    until = None if _has_tasks(scheduler, origin.id) else now + timedelta(days=1)
    alert = raise_alert(scheduler.control, f"{ORIGIN_ALERT}/{origin.id}", text, now, until)
    return [OriginExhausted(origin=origin.id), *alert]


def _has_tasks(scheduler: SchedulerState, origin: str) -> bool:
    return any(task.spec.work_origin and task.spec.work_origin.id == origin for task in scheduler.board.tasks.values())


def _cap_subject(cap: SpendingCap, agent: str) -> str:
    if cap.scope == "agent":
        return f"cap/agent/{agent}"
    return "cap/billed" if cap.unit == "billed_usd" else "cap/fleet"


def outdated_alerts(scheduler: SchedulerState, now: datetime) -> list[str]:
    """Return the subjects of the alerts on caps that bind no longer, and on accounts that nothing uses any more."""
    settings = scheduler.settings
    outdated = []
    for subject, alert in scheduler.control.open_alerts(now).items():
        kind, _, about = subject.partition("/")
        if kind == "cap":
            agent = about.removeprefix("agent/")
            caps = daily_caps(
                scheduler.spend, settings, agent if agent != about and agent in settings.agents else None, now
            )
            stands = any(cap.is_reached and _cap_subject(cap, agent) == subject for cap in caps)
        elif kind == ORIGIN_ALERT:
            is_exhausted = scheduler.board.origins.get(about, OriginTotals()).is_exhausted
            stands = is_exhausted and bool(alert.until or _has_tasks(scheduler, about))
        elif kind == "usage":
            stands = subject in map(unreadable_subject, polled_accounts(settings))
        elif kind in PARKING_TIMES:
            used = used_accounts(settings, scheduler.board)
            stands = any(about == key or about.startswith(f"{key} (") for key in used)
        else:
            continue
        if not stands:
            outdated.append(subject)
    return outdated


def used_accounts(settings: Settings, board: Board) -> set[str]:
    """Return the keys of the accounts in the agents' chains, and of those that a task's own model leads to."""
    chosen = {(task.spec.list, task.spec.model) for task in board.tasks.values() if task.spec.model}
    return {account.key for account in accounts_in_use(settings)} | {
        account_of(settings, agent, chain_for(settings, agent_settings, model)[0]).key
        for name, model in chosen
        for agent, agent_settings in settings.agents.items()
        if name in (agent, TEAM_LIST)
    }
