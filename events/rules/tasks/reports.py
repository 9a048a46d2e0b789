"""What a task posts in the conversation that asked for it."""

from fleetlog.events.event import Event
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.targets import add_to_history
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.text import GAP, Text


def report_done(task: Task, agent: str, summary: Text | None) -> list[Event]:
    """Post a completion's summary. With no summary there is nothing to say."""
    if not (summary and summary.size):
        return []
    in_chat = (Text.of(f"✅ {task.id} ({agent}): "), task.spec.title, GAP, summary)
    return _report(task, in_chat, summary, markdown=True, is_done=True)


def report_failure(task: Task, agent: str, reason: Text) -> list[Event]:
    heading = f"❌ {task.id} failed ({agent})"
    return _report(task, (Text.of(f"{heading}: "), task.spec.title, GAP, reason), Text.of(f"{heading}:"), reason)


def report_parking(task: Task, notice: Text) -> list[Event]:
    return _report(task, (Text.of("⚠️ "), notice), notice, markdown=True)


def _report(
    task: Task, in_chat: tuple[Text, ...], *in_history: Text, markdown: bool = False, is_done: bool = False
) -> list[Event]:
    """Post a report. A reply to a result is for the agent, and not for the next time of a task that repeats."""
    if not (target := task.spec.reports_to) or task.spec.notify_on == "never":
        return []
    posted = post_to(
        target.place,
        *in_chat,
        agent=target.agent,
        markdown=markdown,
        task=None if is_done else task.id,
        subject=task.id,
        is_notice=not is_done,
    )
    return [*posted, *add_to_history(target, *in_history, task=task.id)]
