"""When an issue may be served, and when its run must stop."""

from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.issue_state import QUEUE_COLUMNS, Issue, why_not_queued
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import Settings

_MAX_IN_PROGRESS = 2


def why_withheld(board: Board, settings: Settings, issue: Issue) -> str | None:
    """Return why an issue may not be served now, or None if it may."""
    if reason := why_not_queued(issue.state, issue.labels, issue.details):
        return reason
    agent_settings = settings.agents.get(issue.assignee.agent or "")
    if not agent_settings or issue.asked:
        return "it is with a person"
    if not (agent_settings.linear.enabled and agent_settings.linear.heartbeat):
        return f"not served until `fleetlog agent identity {issue.agent} --linear-heartbeat`"
    if issue.pending or issue.is_displaced:
        return "a write to Linear has to go first"
    if issue.state.column == "ready":
        in_progress = sum(_is_in_progress(task, issue.agent) for task in board.tasks.values())
        if in_progress >= _MAX_IN_PROGRESS:
            return f"{issue.agent} has {_MAX_IN_PROGRESS} issues in progress"
    return None


def _is_in_progress(task: Task, agent: str) -> bool:
    if not (issue := task.issue) or issue.assignee.agent != agent or task.parked or task.question:
        return False
    is_waiting = why_not_queued(issue.state, issue.labels, issue.details)
    return not is_waiting and (issue.state.column == "in_progress" or task.claim is not None)


def is_withdrawn(issue: Issue, holder: str) -> bool:
    """Return whether an issue was cancelled, reassigned or put back while its run went on."""
    # A run's own pull request can set off the automation, which may lead to a state that the fleet does not know.
    column = issue.moved_from if issue.moved_from and issue.state.column == "other" else issue.state.column
    return issue.assignee.agent != holder or column not in (*QUEUE_COLUMNS, "to_deploy")


def blocks_other_work(issue: Issue) -> bool:
    """Return whether other work waits for this issue, because it is in review or has the QA label."""
    return issue.state.column == "in_review" or issue.labels.qa
