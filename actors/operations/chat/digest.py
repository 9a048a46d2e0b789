"""The daily digest, which says what the web app's home page says."""

from datetime import timedelta
from itertools import count

from fleetlog.actors.operations.audit.verifying import chain_head
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.reports import (
    approval_line,
    change_line,
    hold_line,
    paragraphs,
    quota_lines,
    spend_line,
)
from fleetlog.actors.operations.chat.slash_context import SlashCommandReply
from fleetlog.actors.operations.status.overview import DoneTask, Overview, overview
from fleetlog.events.rules.chat.chat_wording import cap_raises_in, with_slash_commands
from fleetlog.events.text import excerpt

_OF_A_KIND = 10
_TITLE_WIDTH = 100
_TEXT_WIDTH = 300


def digest(caller: Caller) -> SlashCommandReply:
    """Summarise the last day. The items are numbered, so that a reply can ask about one."""
    found = overview(caller, caller.now() - timedelta(days=1))
    numbers = count(1)

    def listed(items: list[str], total: int = 0, what: str = "") -> list[str]:
        left_out = max(total, len(items)) - _OF_A_KIND
        more = [f"and {left_out} more {what}".rstrip()] if left_out > 0 else []
        return [*(f"{next(numbers)}. {item}" for item in items[:_OF_A_KIND]), *more]

    needs = [line for kind in _needs(caller, found) for line in listed(*kind)]
    done = listed(list(map(_done_line, found.done)), found.done_count)
    working = listed(
        [f"{each.agent}: {each.task or 'a message'}" + _title(each.task and each.title) for each in found.working]
    )
    sections = [
        [f"Digest for {caller.now().astimezone(caller.zone):%A %d %B}"],
        ["The fleet is paused. /resume goes on."] if found.paused else [],
        ["Needs you:", *needs] if needs else ["Nothing needs you."],
        ["Done:", *done] if done else ["No task was finished."],
        [spend_line(found.spent), *quota_lines(caller)],
        [*(["At work:", *working] if working else ["Nobody is at work."]), f"Open tasks: {found.open_tasks}."],
        ["The log's head, at event {}: {}".format(*chain_head(caller))],
    ]
    waiting = [each.task for kind in (found.questions, found.changes, found.parked) for each in kind[:_OF_A_KIND]]
    raises = cap_raises_in(" ".join(hold_line(caller, hold) for hold in found.holds))
    return SlashCommandReply(paragraphs(sections), offers=(*(f"/task {task}" for task in waiting), *raises))


def _needs(caller: Caller, found: Overview) -> list[tuple[list[str], int, str]]:
    """Return each kind of thing that needs a person: its lines, how many there are if more, and its name."""
    approvals = [approval_line(caller, each) for each in found.approvals]
    questions = [f"Question of {each.task}{_title(each.title)}: {_text(each.text)}" for each in found.questions]
    changes = [f"To review: {each.task}{_title(each.title)} ({change_line(each)})" for each in found.changes]
    parked = [f"Parked: {each.task}{_title(each.title)}: {_text(each.text)}" for each in found.parked]
    return [
        (approvals, 0, "approvals"),
        (questions, 0, "questions"),
        (changes, found.changes_count, "changes"),
        (parked, found.parked_count, "parked tasks"),
        ([hold_line(caller, hold) for hold in found.holds], 0, "holds"),
        (list(map(_text, found.problems)), 0, "problems"),
    ]


def _done_line(done: DoneTask) -> str:
    cost = "" if done.cost_usd is None else f", {done.cost}"
    verdict = ", discarded" if done.discarded else ""
    return f"{done.task}{_title(done.title)} ({done.agent}{cost}{verdict})"


def _title(title: str | None) -> str:
    """Return a task's title. A message has none here, since its conversation may be private and the digest is not."""
    return f" {excerpt(title, _TITLE_WIDTH)}" if title else ""


def _text(text: str) -> str:
    return excerpt(with_slash_commands(text), _TEXT_WIDTH)
