"""The parts of a prompt that say what came before: the conversation, and the agent's own day. No model makes them."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo

from msgspec import Struct

from fleetlog.events.rules.chat.inbox import HistoryMessage
from fleetlog.events.rules.runs.wording import PromptTemplates, attached_files, attachment_path, clock_time, size_of
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runs import run_id
from fleetlog.events.settings import HistorySettings
from fleetlog.events.text import GAP, Text

PASTE_FILE = "message.txt"
_LONGEST_RECALLED_BYTES = 20_000
_LONGEST_SUMMARY_BYTES = 2000
_LATELY = timedelta(hours=24)
_TASKS_NAMED = 10


class ConversationRecap(Struct, frozen=True):
    """Earlier messages as a part of a prompt."""

    parts: tuple[Text, ...] = ()
    trimmed: int = 0  # how many did not fit
    pastes: tuple[tuple[int, Text], ...] = ()  # those that the run finds in a file instead, each with its seq


def recent_history(
    history: Sequence[HistoryMessage], settings: HistorySettings, now: datetime
) -> Sequence[HistoryMessage]:
    """Return the messages of a history that are in the time window, within the settings' limits on their number."""
    in_window = sum(entry.time >= now - settings.window for entry in history)
    count = min(max(in_window, settings.min_messages), settings.max_messages)
    return history[max(len(history) - count, 0) :]


def recap(
    templates: PromptTemplates, heading: str, history: Sequence[HistoryMessage], room: int, *, has_older: bool = False
) -> ConversationRecap:
    """Recall as many of the latest messages as fit in `room` bytes. A long one is left to a file."""
    room -= len(heading + templates.trimmed + templates.older)
    longest = min(_LONGEST_RECALLED_BYTES, room // 2)
    entries = [(entry, _recalled(templates, entry, longest)) for entry in history]
    while entries and sum(size_of(parts) for _, parts in entries) > room:
        del entries[0]
    trimmed = len(history) - len(entries)
    preamble = heading + (templates.trimmed.format(count=trimmed) if trimmed else "")
    if has_older or trimmed:
        preamble += templates.older
    return ConversationRecap(
        (Text.of(preamble), *(part for _, parts in entries for part in parts)) if history or has_older else (),
        trimmed,
        tuple((entry.seq, entry.text) for entry, _ in entries if entry.text.size > longest),
    )


def paste_pointer(templates: PromptTemplates, seq: int, text: Text) -> Text:
    return Text.of(templates.pasted.format(size=text.size, path=attachment_path(seq, PASTE_FILE)))


def _recalled(templates: PromptTemplates, entry: HistoryMessage, longest: int) -> list[Text]:
    if entry.by is None:
        label = templates.cut_off if entry.failed else templates.posted if entry.is_post else templates.yours
    else:
        label = (templates.unanswered if entry.failed else templates.theirs).format(by=entry.by, outcome=entry.failed)
    text = entry.text if entry.text.size <= longest else paste_pointer(templates, entry.seq, entry.text)
    parts = [Text.of(label), text, GAP, *attached_files(templates, entry.seq, entry.attached)]
    if entry.failed and entry.attempts:
        parts.append(Text.of(templates.begun.format(run=run_id(entry.seq, entry.attempts))))
    return parts


def own_day(
    templates: PromptTemplates, board: Board, agent: str, since: int, now: datetime, zone: tzinfo
) -> list[Text]:
    """Describe the tasks that an agent has in hand, and those that it has lately finished after the seq `since`."""
    wording = templates.day
    parts: list[Text] = []
    for task in [task for task in board.tasks.values() if _is_in_hand(task, agent, now)][:_TASKS_NAMED]:
        asked = [Text.of(wording["asks"]), task.question.question] if task.question else []
        parts += [Text.of(wording["open"].format(task=task.id)), task.spec.title, *asked, GAP]
    done = [each for each in board.lately if each.event.agent == agent and each.seq > since]
    done = [each for each in done if now - each.time < _LATELY]
    if done[:-_TASKS_NAMED]:
        parts.append(Text.of(wording["more"].format(tasks=", ".join(each.event.task for each in done[:-_TASKS_NAMED]))))
    for each in done[-_TASKS_NAMED:]:
        task_id, summary = each.event.task, each.event.summary
        review = wording["in_review"] if task_id in board.changes.open else ""
        heading = wording["done"].format(task=task_id, time=clock_time(each.time, zone), review=review)
        if summary and summary.size > _LONGEST_SUMMARY_BYTES:
            summary = Text.of(wording["long"].format(task=task_id))
        parts += [Text.of(heading), each.event.title, GAP, *([summary, GAP] if summary else [])]
    return [Text.of(wording["heading"]), *parts] if parts else []


def _is_in_hand(task: Task, agent: str, now: datetime) -> bool:
    holder = task.live_claim(now) or task.question
    return bool(holder and holder.agent == agent)
