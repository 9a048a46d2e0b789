"""What the fleet writes to an issue as work on it begins, ends, ships and comes back."""

from collections.abc import Sequence

from fleetlog.events.event import Event
from fleetlog.events.linear import Column, IssueCheckboxesCounted, IssueWriteQueued, WriteKind
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.rules.tasks.transitions import TaskTransitionBuilder
from fleetlog.events.text import Text

_NO_SIGNAL = "The run ended with no control word, such as LINEAR_SHIP."


def queue_write(
    task: Task, kind: WriteKind, *texts: str | Text, target: Column | str | None = None
) -> IssueWriteQueued:
    """Build the event that queues a write to a task's issue, under its agent's identity."""
    parts = tuple(Text.of(text) if isinstance(text, str) else text for text in texts)
    return IssueWriteQueued(task=task.id, agent=task.spec.list, kind=kind, texts=parts, target=target)


def announce_claim(task: Task) -> list[Event]:
    """Move a claimed issue to In Progress, and comment on who works on it.

    Another attempt by the same agent at an issue that is in progress writes nothing.
    """
    if not (issue := task.issue):
        return []
    moved = [] if issue.state.column == "in_progress" else [queue_write(task, "move", target="in_progress")]
    is_news = moved or issue.announced != issue.agent
    return [*moved, queue_write(task, "comment", f"{issue.agent} is working on this.")] if is_news else []


def queue_notes(task: Task, signals: Sequence[ResolvedControlWord]) -> list[Event]:
    """Queue the comments and checkbox ticks that a run's control words ask for."""
    kinds: dict[str, WriteKind] = {"LINEAR_NOTE": "comment", "LINEAR_CHECK": "check"}
    return [queue_write(task, kinds[signal.word], signal.reason) for signal in signals if signal.word in kinds]


def apply_issue_signals(
    transition: TaskTransitionBuilder, signals: Sequence[ResolvedControlWord], *, progressed: bool
) -> list[Event]:
    """Apply a run's control words, or the same commands given by hand. Of those that end the work, the last counts."""
    task = transition.task
    rest_until = transition.now + transition.settings.linear.rest
    last = next((signal for signal in reversed(signals) if signal.word not in ("LINEAR_NOTE", "LINEAR_CHECK")), None)
    ended: Sequence[Event]
    match last:
        case ResolvedControlWord(word="LINEAR_SHIP"):
            ended = [queue_write(task, "move", target="to_deploy"), *transition.defer(rest_until, stalled=False)]
        case ResolvedControlWord(word="LINEAR_BLOCKED", reason=question):
            question_posted = queue_write(task, "comment", f"{transition.agent} needs a decision:\n\n", question)
            ended = [question_posted, queue_write(task, "ask"), *transition.release()]
        case ResolvedControlWord(word="LINEAR_BLOCKED_BY", other=str(other), reason=reason):
            linked = (
                queue_write(task, "blocked_by", target=other),
                queue_write(task, "comment", f"Blocked by {other}: ", reason),
            )
            ended = [*linked, *transition.defer(rest_until, stalled=not progressed)]
        case ResolvedControlWord(word="LINEAR_SKIP"):
            ended = transition.defer(rest_until, stalled=not progressed)
        case _:
            ended = transition.fail(Text.of(_NO_SIGNAL))
    return [*queue_notes(task, signals), *ended]


def give_back_if_answered(task: Task) -> list[Event]:
    """Give an issue back to the agent that asked a question, once its blocking label is gone."""
    issue = task.issue
    if not issue or not issue.asked or issue.pending or issue.labels.blocked:
        return []
    was_refused = any(each.queued.kind == "ask" for each in issue.writes)
    return [] if was_refused or issue.state.column in ("done", "cancelled") else [queue_write(task, "give_back")]


def answer_automation(task: Task, *, awaits_release: bool) -> list[Event]:
    """Keep a shipped issue on its course after Linear's GitHub automation has moved it.

    A Done must still pass the gate, and wait for a release where one is due. Any other move is taken back.
    """
    issue = task.issue
    if not issue or not issue.is_displaced or issue.pending:
        return []
    if any(each.queued.kind in ("move", "close") for each in issue.writes):  # Linear has refused the last answer
        return []
    if issue.state.column == "done" and not awaits_release:
        return [queue_write(task, "close")]
    return [queue_write(task, "move", target="to_deploy")]


def close_if_shipped(task: Task) -> list[Event]:
    """Queue the closing of an issue whose work is released, or merged where nothing deploys."""
    return [queue_write(task, "close")] if is_shipped(task) else []


def is_shipped(task: Task) -> bool:
    """Return whether an issue is in To deploy with no claim, no pending write and no attempt to close it."""
    issue = task.issue
    is_closing = issue and any(each.queued.kind == "close" for each in issue.writes)
    return bool(issue and issue.state.column == "to_deploy" and not (issue.pending or is_closing or task.claim))


def judge_done(transition: TaskTransitionBuilder, open_boxes: dict[str, list[str]]) -> list[Event]:
    """Record the Done gate's verdict, and send the issue back if a checkbox is open.

    `open_boxes` has the labels of the open boxes in the issue and its duplicates, by identifier.
    """
    counts = {identifier: len(labels) for identifier, labels in open_boxes.items()}
    verdict = IssueCheckboxesCounted(task=transition.task.id, own=True, open_boxes=counts)
    if not open_boxes:
        return [verdict]
    listed = "".join(f"\n- {name}: {label[:200]}" for name, labels in open_boxes.items() for label in labels[:20])
    return [verdict, *send_back(transition, f"its work is delivered, but checkboxes are still open.\n{listed}")]


def send_back(transition: TaskTransitionBuilder, reason: str) -> list[Event]:
    """Send a shipped issue back to In Progress, with a comment that says why.

    The loop breaker counts each return, or an issue could ship and come back for ever.
    """
    task = transition.task
    back = queue_write(task, "comment", f"This is not done: {reason}"), queue_write(task, "move", target="in_progress")
    return [*back, *transition.defer(transition.now, stalled=True)]
