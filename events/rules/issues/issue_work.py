"""What the fleet writes to an issue as work on it begins, ends, ships and comes back."""

from collections.abc import Sequence

from fleetlog.events.event import Event
from fleetlog.events.linear import Column, DoneJudged, WriteKind, WriteQueued
from fleetlog.events.rules.parsing.control_words import TaskSignal
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.transitions import TaskTransition
from fleetlog.events.text import Text

_NO_SIGNAL = "The run ended with no control word, such as LINEAR_SHIP."


def write(task: Task, kind: WriteKind, *texts: str | Text, target: Column | str | None = None) -> WriteQueued:
    parts = tuple(Text.of(text) if isinstance(text, str) else text for text in texts)
    return WriteQueued(task=task.id, agent=task.spec.list, kind=kind, texts=parts, target=target)


def taken(task: Task) -> list[Event]:
    """Another attempt at an issue that is in progress says nothing new."""
    if not (issue := task.issue):
        return []
    moved = [] if issue.state.column == "in_progress" else [write(task, "move", target="in_progress")]
    is_news = moved or issue.announced != issue.agent
    return [*moved, write(task, "comment", f"{issue.agent} is working on this.")] if is_news else []


def notes(task: Task, words: Sequence[TaskSignal]) -> list[Event]:
    kinds: dict[str, WriteKind] = {"LINEAR_NOTE": "comment", "LINEAR_CHECK": "check"}
    return [write(task, kinds[said.word], said.reason) for said in words if said.word in kinds]


def told(ending: TaskTransition, words: Sequence[TaskSignal], *, progressed: bool) -> list[Event]:
    """What a run's control words, or the same commands by hand, do. The last that ends the work counts."""
    task, rest = ending.task, ending.now + ending.settings.linear.rest
    last = next((said for said in reversed(words) if said.word not in ("LINEAR_NOTE", "LINEAR_CHECK")), None)
    ended: Sequence[Event]
    match last:
        case TaskSignal(word="LINEAR_SHIP"):
            ended = [write(task, "move", target="to_deploy"), *ending.defer(rest, stalled=False)]
        case TaskSignal(word="LINEAR_BLOCKED", reason=question):
            question_posted = write(task, "comment", f"{ending.agent} needs a decision:\n\n", question)
            ended = [question_posted, write(task, "ask"), *ending.release()]
        case TaskSignal(word="LINEAR_BLOCKED_BY", other=str(other), reason=reason):
            linked = write(task, "blocked_by", target=other), write(task, "comment", f"Blocked by {other}: ", reason)
            ended = [*linked, *ending.defer(rest, stalled=not progressed)]
        case TaskSignal(word="LINEAR_SKIP"):
            ended = ending.defer(rest, stalled=not progressed)
        case _:
            ended = ending.fail(Text.of(_NO_SIGNAL))
    return [*notes(task, words), *ended]


def answered(task: Task) -> list[Event]:
    """With its blocking label gone, an issue goes back to the agent that asked."""
    issue = task.issue
    if not issue or not issue.asked or issue.pending or issue.labels.blocked:
        return []
    was_refused = any(each.queued.kind == "ask" for each in issue.writes)
    return [] if was_refused or issue.state.column in ("done", "cancelled") else [write(task, "give_back")]


def delivered(task: Task) -> list[Event]:
    """Its work is released, or merged where nothing deploys. Nothing else leads to Done."""
    return [write(task, "close")] if is_shipped(task) else []


def is_shipped(task: Task) -> bool:
    issue = task.issue
    is_closing = issue and any(each.queued.kind == "close" for each in issue.writes)
    return bool(issue and issue.state.column == "to_deploy" and not (issue.pending or is_closing or task.claim))


def judged(ending: TaskTransition, open_boxes: dict[str, list[str]]) -> list[Event]:
    """`open_boxes` has the labels of those in the issue and its duplicates."""
    counts = {identifier: len(labels) for identifier, labels in open_boxes.items()}
    verdict = DoneJudged(task=ending.task.id, own=True, open_boxes=counts)
    if not open_boxes:
        return [verdict]
    listed = "".join(f"\n- {name}: {label[:200]}" for name, labels in open_boxes.items() for label in labels[:20])
    return [verdict, *returned(ending, f"its work is delivered, but checkboxes are still open.\n{listed}")]


def returned(ending: TaskTransition, reason: str) -> list[Event]:
    """The loop breaker counts each return, or an issue could ship and come back for ever."""
    task = ending.task
    back = write(task, "comment", f"This is not done: {reason}"), write(task, "move", target="in_progress")
    return [*back, *ending.defer(ending.now, stalled=True)]
