"""What shipped work waits for, and when its issue is told."""

from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.events.event import Event
from fleetlog.events.linear import ShippedWorkWaited
from fleetlog.events.rules.issues.issue_work import is_shipped, queue_write
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.text import Text


class DeliveryWait(Struct, frozen=True):
    """What keeps a shipped issue from its next step."""

    reason: str  # completes "It waits for", and is the same at each look for as long as the wait is
    is_brief: bool = False  # it usually ends by itself
    is_fault: bool = False  # `status` and `doctor` list it as a problem
    backs_off: bool = False  # only a write can tell whether it is over, so that is tried seldom


def note_wait(
    task: Task,
    wait: DeliveryWait | None,
    read: Callable[[Text], str],
    now: datetime,
    *,
    patience: timedelta,
    may_post: bool,
) -> list[Event]:
    """Record a change in what an issue waits for, and post each new reason on the issue once.

    A brief wait is posted only once it has lasted for `patience`. `read` is passed in, since no rule reads a text.
    """
    issue = task.issue
    if not issue or issue.state.column != "to_deploy":
        return []
    if not wait:
        return [ShippedWorkWaited(task=task.id, own=True)] if issue.wait else []
    since = issue.wait.since if issue.wait and read(issue.wait.reason) == wait.reason else None
    is_news = not issue.posted_wait or read(issue.posted_wait) != wait.reason
    has_lasted = since is not None and now - since >= patience
    reason = Text.of(wait.reason)
    if may_post and is_news and is_shipped(task) and (has_lasted or not wait.is_brief):
        comment = queue_write(task, "comment", f"This waits for {wait.reason}")
        return [ShippedWorkWaited(task=task.id, own=True, reason=reason, posted=True), comment]
    return [] if since else [ShippedWorkWaited(task=task.id, own=True, reason=reason)]
