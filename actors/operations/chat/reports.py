"""The fleet's state in a few lines for a phone: `/status`, `/budget`, and the lines that other replies share."""

from datetime import timedelta

from fleetlog.actors.operations.budget.status import BudgetHold, BudgetReader, BudgetStatus
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.actors.operations.status.approval_rows import ApprovalRow, waiting_approvals
from fleetlog.actors.operations.status.fleet_status import AgentStatus, fleet_status
from fleetlog.actors.operations.tasks.change_rows import TEST_RESULTS, ChangeRow
from fleetlog.actors.operations.views import query_views
from fleetlog.events.money import format_usd
from fleetlog.events.quantities import counted
from fleetlog.events.rules.budget.ledger import format_amount
from fleetlog.events.rules.chat.chat_wording import with_slash_commands
from fleetlog.events.rules.parsing.times import format_resolved
from fleetlog.events.runs import Usage
from fleetlog.events.text import excerpt
from fleetlog.projections.runs import RunRow
from fleetlog.projections.spending import SpendingQuery, SpendRow, total_of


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
        [f"❓ {approval_line(caller, each)}" for each in waiting_approvals(caller)],
        [spend_line(status.spent_24h), *quota_lines(caller)],
        [
            f"Last good poll of {each.name}: {each.last_poll.astimezone(zone):%H:%M:%S}."
            for each in status.connectors
            if each.last_poll
        ],
        [f"⚠️ {excerpt(with_slash_commands(problem), 300)}" for problem in status.problems],
    ]
    return paragraphs(sections)


def budget_report(caller: Caller) -> str:
    """Say what was spent, how much of each cap and quota that leaves, and what holds work until when."""
    found = BudgetReader(caller).statuses()[0]
    spent = query_views(caller, SpendingQuery("agent", caller.settings.timezone, caller.now() - timedelta(days=1)))
    caps = [
        f"Today{f', {cap.agent}' if cap.agent else ''}: {format_amount(cap.unit, cap.spent)} of"
        f" {format_amount(cap.unit, cap.limit)}{' billed' if cap.unit == 'billed_usd' else ''}."
        for cap in found.caps
    ]
    per_run = [f"A run stops at {format_usd(found.billed_run_usd)} billed."] if found.billed_run_usd else []
    sections = [
        [f"⏸ {hold_line(caller, hold)}" for hold in found.holds],
        [spend_line(total_of(spent)), *quota_lines(caller), *caps, *per_run],
        ["/budget cap day USD and /budget cap run USD change the caps on billed use."],
    ]
    return paragraphs(sections)


def paragraphs(sections: list[list[str]]) -> str:
    """Join sections of lines into one text, without those that are empty."""
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def approval_line(caller: Caller, row: ApprovalRow) -> str:
    """Name a request that waits. What a private conversation asks stays there."""
    if row.run and getattr(receipt(caller, row.run).trigger.event, "private", False):
        return f"Approval {row.id} waits in a private conversation."
    return f"Approval {row.id}: {excerpt(row.text, 300)} (/approve {row.id})"


def hold_line(fleet: OpenInstance, hold: BudgetHold) -> str:
    until = f" That lasts until {format_resolved(hold.until, fleet.zone)}." if hold.until else ""
    return with_slash_commands(hold.reason) + until


def change_line(row: ChangeRow) -> str:
    held = f", held: {with_slash_commands(row.hold)}" if row.hold else ""
    return f"{row.size}, into {row.target}, tests {TEST_RESULTS[row.tests]}{held}"


def run_line(fleet: OpenInstance, run: RunRow) -> str:
    started = f"{run.started.astimezone(fleet.zone):%d %b %H:%M}"
    return f"{run.id} {started}, {run.agent}, {run.task or 'a message'}: {run.result}, {describe_cost(run.usage)}"


def describe_cost(spent: Usage | SpendRow) -> str:
    return "cost unknown" if spent.cost_usd is None else spent.cost


def _agent_line(agent: AgentStatus) -> str:
    waiting = f", {agent.waiting} waiting" if agent.waiting else ""
    failed = f", {agent.failed_24h} failed" if agent.failed_24h else ""
    cost = "" if agent.cost_usd_24h is None else f", {agent.cost_24h}"
    return f"{agent.name}: {agent.state}{waiting}; {counted(agent.runs_24h, 'run')} in 24 h{failed}{cost}"


def spend_line(spent: SpendRow) -> str:
    return f"Last 24 h: {counted(spent.runs, 'run')}, {describe_cost(spent) if spent.runs else '$0.00'}."


def quota_lines(fleet: OpenInstance) -> list[str]:
    """Say how much of each account's quota is used, and which tasks the gate holds until when."""
    lines = []
    for found in BudgetReader(fleet).statuses():
        if windows := (*found.windows, *found.model_windows):
            use = ", ".join(f"{window.name} {window.percent}" for window in windows)
            held = [_held_tier(fleet, found, tier) for tier, verdict in found.verdicts.items() if not verdict.allowed]
            held_back = f" Held back: {'; '.join(held)}." if held else ""
            lines.append(f"{found.name}: {use}{' (stale)' if found.stale else ''}.{held_back}")
    return lines


def _held_tier(fleet: OpenInstance, found: BudgetStatus, tier: str) -> str:
    opens = found.opens_at.get(f"2do:{tier}")
    until = f" until {opens.astimezone(fleet.zone):%a %H:%M}" if opens else ""
    return f"tasks of {'no' if tier == 'unset' else tier} priority{until}"
