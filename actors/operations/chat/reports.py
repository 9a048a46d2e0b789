"""The fleet's state in a few lines for a phone: `/status` and the daily digest."""

from datetime import timedelta

from fleetlog.actors.operations.audit.verifying import chain_head
from fleetlog.actors.operations.budget.status import BudgetReader
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.status.fleet_status import AgentStatus, FleetStatus, fleet_status
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.tasks import BOARD, REMINDERS, TaskCompleted
from fleetlog.events.text import excerpt

_ITEMS = 20


def status_report(caller: Caller) -> str:
    status = fleet_status(caller)
    zone = caller.zone
    tasks = ", ".join(f"{count} {state}" for state, count in status.tasks.items() if count) or "none open"
    state = "up" if status.running else "down"
    if status.paused:
        state = "paused"
    sections = [
        [f"The fleet is {state}.", *map(_agent_line, status.agents)],
        [f"Tasks: {tasks}.", *(f"{claim.agent} holds {claim.task}." for claim in status.claims)],
        [f"Waiting for review: {excerpt(', '.join(status.changes), 300)}."] if status.changes else [],
        [f"❓ {each.task} asks: {excerpt(each.text, 300)} (/answer {each.task} TEXT)" for each in status.questions],
        _budget_lines(caller, status),
        [
            f"Last good poll of {each.name}: {each.last_poll.astimezone(zone):%H:%M:%S}."
            for each in status.connectors
            if each.last_poll
        ],
        [f"⚠️ {excerpt(problem, 300)}" for problem in status.problems],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def digest(caller: Caller) -> str:
    """Summarise the last day. The items are numbered, so that a reply can ask about one."""
    since = caller.log.seq_at(caller.now() - timedelta(days=1))
    done = {
        event.task: f"Done by {event.agent}: {event.task} {excerpt(read_string(caller.log, event.title), 100)}"
        for record in scan(caller.log, EventFilter(since, None, [BOARD], ["task.completed"]))
        if isinstance(event := record.event, TaskCompleted) and event.agent != REMINDERS
    }
    stuck = [
        f"{'Parked' if row.status == 'parked' else 'Failing'}: {row.id} {excerpt(row.title, 100)}"
        for row in list_tasks(caller, keep=lambda task: task.trouble is not None and not task.spec.reminder)
    ]
    items = [*stuck, *done.values()]
    lines = [f"{number}. {item}" for number, item in enumerate(items[:_ITEMS], 1)] or ["No task was finished."]
    more = [f"and {len(items) - _ITEMS} more"] if items[_ITEMS:] else []
    title = f"Digest for {caller.now().astimezone(caller.zone):%A %d %B}"
    head_line = "The log's head, at event {}: {}".format(*chain_head(caller))
    return "\n".join([title, "", *lines, *more, "", *_budget_lines(caller, fleet_status(caller)), "", head_line])


def _agent_line(agent: AgentStatus) -> str:
    waiting = f", {agent.waiting} waiting" if agent.waiting else ""
    failed = f", {agent.failed_24h} failed" if agent.failed_24h else ""
    cost = "" if agent.cost_usd_24h is None else f", {agent.cost_24h}"
    return f"{agent.name}: {agent.state}{waiting}; {agent.runs_24h} runs in 24 h{failed}{cost}"


def _budget_lines(fleet: OpenInstance, status: FleetStatus) -> list[str]:
    spent = status.spent_24h
    cost = "$0.00" if not spent.runs else "cost unknown" if spent.cost_usd is None else spent.cost
    lines = [f"Last 24 h: {spent.runs} runs, {cost}."]
    for found in BudgetReader(fleet).statuses():
        if windows := (*found.windows, *found.model_windows):
            use = ", ".join(f"{window.name} {window.utilization:.0f}%" for window in windows)
            held = [tier for tier, verdict in found.verdicts.items() if not verdict.allowed]
            held_back = f" Held back: {', '.join(held)}." if held else ""
            lines.append(f"{found.name}: {use}{' (stale)' if found.stale else ''}.{held_back}")
    return lines
