"""The `status` command."""

from datetime import datetime

import typer

from fleetlog.actors.instance.nodes import Node
from fleetlog.actors.operations.issues.tracking import IssueStatusRow
from fleetlog.actors.operations.status.fleet_status import AgentStatus, FleetStatus, fleet_status
from fleetlog.cli.arguments import At, Format
from fleetlog.cli.context import as_caller, instance, unchecked_caller
from fleetlog.cli.output import escape_controls, one_line, print_json, print_table, say
from fleetlog.events.duration import format_duration
from fleetlog.events.quantities import counted
from fleetlog.events.rules.parsing.times import format_local
from fleetlog.projections.spending import SpendRow

app = typer.Typer()

_ISSUES_SHOWN = 15
_COLOURS = {"working": "green", "idle": "cyan", "starting": "yellow"}


@app.command()
def status(at: At = None, output: Format = "text") -> None:
    """Show whether the fleet runs, what each agent does, and any trouble."""
    # A running fleet goes on with its last good settings, and then a broken file is one of the problems shown.
    with unchecked_caller() if at is None and instance().is_running() else as_caller(at) as caller:
        found = fleet_status(caller)
        zone = caller.zone
        now = caller.now()
    if output == "json":
        print_json(found)
        return
    state = _fleet_state(found)
    paused = f" and {typer.style('paused', fg='yellow')}" if found.paused else ""
    if at is None:
        root = escape_controls(found.root)
        say(f"The fleet in {root} is {state}{paused}. Its log has {counted(found.seq, 'event')}.\n")
    else:
        say(f"At {format_local(now, zone)}, after event {found.seq}, the fleet was {state}{paused}.\n")
    if found.agents:
        print_table(("agent", "state", "runner", "waiting", "runs 24h", "cost 24h"), map(_agent_row, found.agents))
    else:
        say("There was no agent." if at else "There is no agent yet. Add one with `fleetlog agent create NAME`.")
    if (spent := found.spent_24h).runs and (found.removed_24h or len(found.agents) > 1):
        gone = "".join(f" {_share_of_removed(each)}" for each in found.removed_24h)
        cost = "cost unknown" if spent.cost_usd is None else spent.cost
        say(f"\nLast 24 hours: {counted(spent.runs, 'run')}, {cost}.{gone}")
    if found.nodes:
        say()
        print_table(("node", "address", "labels", "agents"), (_node_row(node, found.agents) for node in found.nodes))
    if any(found.tasks.values()):
        held = "".join(f" {claim.agent} holds {claim.task}." for claim in found.claims)
        say(f"\nTasks: {', '.join(f'{count:,} {state}' for state, count in found.tasks.items() if count)}.{held}")
    if found.issues:
        say()
        rows = (_issue_row(issue, now) for issue in found.issues[:_ISSUES_SHOWN])
        print_table(("issue", "state", "for", "agent", "cost", "title", "why"), rows)
        if more := found.issues[_ISSUES_SHOWN:]:
            say(f"and {len(more)} more, which --format json has")
        if waiting := [issue for issue in found.issues if issue.waits_for]:
            say()
        for issue in waiting:
            say(one_line(f"{issue.identifier} waits for {issue.waits_for}", 400))
    if found.changes:
        say(f"\nWaiting for review: {one_line(', '.join(found.changes), 200)}. `fleetlog review` shows their changes.")
    if found.approvals:
        say(f"\nWaiting for approval: {', '.join(found.approvals)}. `fleetlog approval list` shows what for.")
    for asked in found.questions:
        say(f"\n{asked.task} asks: {one_line(asked.text, 400)}\n`fleetlog task answer {asked.task} TEXT` answers it.")
    if polls := [f"{each.name} {format_local(each.last_poll, zone)}" for each in found.connectors if each.last_poll]:
        say(f"\nLast good poll: {', '.join(polls)}.")
    for line in found.notes:
        say(f"\n{one_line(line, 400)}")
    if found.views_lag:
        say(f"\nThe 24-hour figures are {counted(found.views_lag, 'event')} behind, while the views catch up.")
    if found.problems:
        say()
    for problem in found.problems:
        say(f"{typer.style('!', fg='red', bold=True)} {one_line(problem, 400)}")


def _share_of_removed(spent: SpendRow) -> str:
    if spent.cost_usd is None:
        return f"{spent.key}, which was removed, had {counted(spent.runs, 'run')} of unknown cost."
    return f"{spent.cost} of that is {spent.key}'s, which was removed."


def _fleet_state(found: FleetStatus) -> str:
    if not found.running:
        return typer.style("down", fg="red")
    url = f", {found.url}" if found.url else ""
    return typer.style(f"up (pid {found.pid}{url})" if found.pid else "up", fg="green")


def _agent_row(agent: AgentStatus) -> list[str]:
    return [
        agent.name,
        " ".join((typer.style(agent.state, fg=_COLOURS.get(agent.state)), *agent.runs)),
        one_line(f"{agent.runner} {agent.model or ''}"),
        str(agent.waiting),
        f"{agent.runs_24h}{f' ({agent.failed_24h} failed)' if agent.failed_24h else ''}",
        agent.cost_24h if agent.runs_24h else "-",
    ]


def _node_row(node: Node, agents: list[AgentStatus]) -> list[str]:
    here = (each.name for each in agents if each.pid and each.node == (None if node.is_head else node.name))
    labels = (key if value == "true" else f"{key}={value}" for key, value in node.labels.items())
    name = "head" if node.is_head else node.name
    return [one_line(cell) for cell in (name, node.address, " ".join(labels), " ".join(here))]


def _issue_row(issue: IssueStatusRow, now: datetime) -> list[str]:
    if issue.shipped and not issue.pull:
        why = "no pull request yet"
    elif issue.running:
        why = "running"
    elif issue.block_reason:
        why = issue.block_reason.reason
    else:
        why = issue.pull or "ready"
    cost = "-" if issue.cost_usd is None else issue.cost
    time = format_duration(now - min(issue.since, now))
    return [one_line(cell, 60) for cell in (issue.identifier, issue.state, time, issue.agent, cost, issue.title, why)]
